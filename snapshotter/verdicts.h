/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Gives each new snapshot its verdict, and raises the alarm. It goes by files wherever the helper
 * can read them, and otherwise by blocks.
 */
#ifndef REDOUBT_SNAPSHOTTER_VERDICTS_H
#define REDOUBT_SNAPSHOTTER_VERDICTS_H

#include "snapshotter/files/hint_file.h"
#include "snapshotter/notify/events.h"
#include "snapshotter/trail.h"

#define JUDGE_SPANS 5

/* Start it zeroed but for the members up to `context`, and end it with verdicts_end. */
struct verdicts {
    struct control *control;
    const struct policy *policy; /* with `events`, NULL to give verdicts and do nothing more */
    struct events *events;
    bool whole_history;               /* not only the latest snapshots */
    bool (*cancelled)(void *context); /* may be NULL */
    void *context;

    struct trail trail;
    struct hint_lender *hints;
    uint64_t trail_settled_below;              /* as that was when the trail began */
    uint64_t trail_pause_ms, trail_resumes_ms; /* after the helper has failed */
    bool trail_is_whole; /* it has every step that looking back needs, so far */
    bool by_blocks;      /* the latest snapshot's files could not be read */
    bool unconfirmed;    /* as in struct suspicion: another snapshot would settle it */
    uint64_t told_files, told_ms, damage_ms; /* of the attack that the alarm is about */
    uint64_t needed_locks;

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

/* Settles `unconfirmed`, for a volume that has not changed since its last snapshot. */
int verdicts_judge_at_rest(struct verdicts *verdicts, struct problem *problem);

/*
 * Finds where the damage began that somebody has raised an alarm for. By blocks it also compares
 * the newest snapshot with older and older ones, so that a slow attack adds up.
 */
int verdicts_look_back(struct verdicts *verdicts, struct problem *problem);

void verdicts_end(struct verdicts *verdicts);

#endif
