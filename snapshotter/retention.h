/* SPDX-License-Identifier: BSD-3-Clause */
/* Carries out the schedule: takes, locks and prunes snapshots. */
#ifndef REDOUBT_SNAPSHOTTER_RETENTION_H
#define REDOUBT_SNAPSHOTTER_RETENTION_H

#include "snapshotter/notify/events.h"
#include "snapshotter/schedule.h"

/* Start it zeroed but for the first three members. */
struct retention {
    struct control *control;
    const struct policy *policy;
    struct events *events;

    struct pruning_clock pruning_clock;
    bool short_of_space, under_alarm;
    uint64_t short_since_ms;
};

/* Takes one now, which ages like the schedule's own. */
int retention_snapshot(struct control *control, const json_t *status, uint64_t lock_ms,
                       struct problem *problem);

/* Takes a snapshot if one is due. `history` and `status` are the volume's, and fresh. */
int retention_take(struct retention *retention, const struct snapshot_list *history,
                   const json_t *status, struct problem *problem);

/* Sets the locks that the schedule calls for, and deletes what has expired. */
int retention_tend(struct retention *retention, const struct snapshot_list *history, bool alarm,
                   struct problem *problem);

#endif
