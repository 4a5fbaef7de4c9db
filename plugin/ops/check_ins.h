/* SPDX-License-Identifier: BSD-3-Clause */
/* What a server has heard from its snapshotter. It lasts only as long as the server. */
#ifndef REDOUBT_PLUGIN_OPS_CHECK_INS_H
#define REDOUBT_PLUGIN_OPS_CHECK_INS_H

#include "ops/operation.h"

#define CHECK_IN_NOTE "snapshotter"
#define SCHEDULED_NOTE "had_snapshotter"

/*
 * An object with `silent_ms`, `lapsed`, `routes` and the latest `test` that those reflect. JSON's
 * null if the volume is stopped, or no snapshotter runs and none is missed.
 */
json_t *check_in_describe(const struct call *call, const struct volume_status *status);

/* Whether that job keeps a replica up to date on a schedule. */
bool check_in_has_replica_for(const struct call *call, const char *job);

#endif
