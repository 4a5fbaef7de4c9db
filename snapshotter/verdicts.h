/* SPDX-License-Identifier: BSD-3-Clause */
/* Gives each new snapshot its verdict, and raises the alarm. */
#ifndef REDOUBT_SNAPSHOTTER_VERDICTS_H
#define REDOUBT_SNAPSHOTTER_VERDICTS_H

#include "snapshotter/notify/events.h"
#include "snapshotter/snapshot_list.h"

#define JUDGE_SPANS 5

/* Start it zeroed but for the first four members. */
struct verdicts {
    struct control *control;
    const struct policy *policy; /* with `events`, NULL to give verdicts and do nothing more */
    struct events *events;
    bool whole_history; /* not only the latest snapshots */

    uint64_t import_seen_ms; /* when a large import was last under way; 0 if never */
    uint64_t unreadable;     /* the generation of the last snapshot that could not be assessed */
    uint64_t alarm_examined; /* the serial of the last alarm that was looked back from */
    struct {
        uint64_t at_ms;
        uint64_t generation;
    } looked_back[JUDGE_SPANS];
};

/* Judges those of the latest snapshots that have no verdict, each against the one before. */
int verdicts_judge_new(struct verdicts *verdicts, struct problem *problem);

/* Compares the newest snapshot with older and older ones, so that a slow attack adds up. */
int verdicts_look_back(struct verdicts *verdicts, struct problem *problem);

#endif
