/* SPDX-License-Identifier: BSD-3-Clause */
/* The operations of ops_watch.c's table that are written elsewhere. */
#ifndef REDOUBT_OPS_OPS_WATCH_H
#define REDOUBT_OPS_OPS_WATCH_H

#include "ops/operation.h"

/* ops_alarm.c */
int run_alarm_status(struct call *call);
int run_alarm_raise(struct call *call);
int run_alarm_acknowledge(struct call *call);
int run_watch_remember(struct call *call);
int run_snapshot_request(struct call *call);

#endif
