/* SPDX-License-Identifier: BSD-3-Clause */
/* How a command or the snapshotter enters what it has done in a volume's log. */
#ifndef REDOUBT_CONTROL_CONTROL_RECORD_H
#define REDOUBT_CONTROL_CONTROL_RECORD_H

#include "control/client.h"

/*
 * For an event that log_kinds.c marks KIND_REPORTED. Takes `details`. Needs no key and no server.
 * What was done stands whatever becomes of the entry, so a failure only goes to standard error.
 */
void control_record(struct control *control, const char *event, json_t *details);

/* What the log may say of a replica's address. NULL stands for a command, which may hold secrets.
 */
const char *log_destination(const char *address);

#endif
