/* SPDX-License-Identifier: BSD-3-Clause */
/* The first look at an export, before any relay runs. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_BRIDGE_PROBE_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_BRIDGE_PROBE_H

#include "admin/fileserver/attach/bridge.h"

/* If the server refuses, the problem says what to try instead. */
int bridge_probe(const struct bridge_plan *plan, struct bridge *bridge, struct problem *problem);

#endif
