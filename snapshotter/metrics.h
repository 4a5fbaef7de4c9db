/* SPDX-License-Identifier: BSD-3-Clause */
/* What monitoring wants to know of a volume, and its form as Prometheus metrics. */
#ifndef REDOUBT_SNAPSHOTTER_METRICS_H
#define REDOUBT_SNAPSHOTTER_METRICS_H

#include "control/client.h"

struct metrics {
    json_t *status;
    json_t *alarm;
    uint64_t snapshot_age_ms;          /* of the newest, or of the volume if it has none */
    bool unsaved_changes;              /* the head has changed since */
    bool replicated;                   /* some replica has a snapshot in common with it */
    uint64_t replication_lag_ms;       /* of the replica that is furthest behind */
    uint64_t locked, suspect, invalid; /* snapshots */
};

int metrics_gather(struct control *control, struct metrics *metrics, struct problem *problem);
void metrics_free(struct metrics *metrics);

void metrics_print(const struct metrics *metrics, FILE *out);

/* Replaces the file at once, so that a collector never reads half of it. */
int metrics_write(struct control *control, const char *path, struct problem *problem);

#endif
