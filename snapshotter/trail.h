/* SPDX-License-Identifier: BSD-3-Clause */
/* Leads the helper's ledger along a line of snapshots, and asks it what it makes of them. */
#ifndef REDOUBT_SNAPSHOTTER_TRAIL_H
#define REDOUBT_SNAPSHOTTER_TRAIL_H

#include "snapshotter/files/inspector.h"
#include "snapshotter/files/trees/suspicion.h"
#include "snapshotter/snapshot_list.h"

#define TRAIL_EFFORT ((uint64_t)128 << 20) /* for a verdict, which must not be late */

/* Start it zeroed but for `inspector`, and perhaps the members up to `progress`. */
struct trail {
    struct inspector *inspector;
    uint64_t partition;
    uint64_t effort; /* as in struct ledger_step */
    bool prepares;   /* fills the hints at its first step */
    void (*progress)(const char *what, unsigned step, unsigned total);

    uint64_t at;         /* the generation that it has reached; 0 to start afresh */
    bool compared;       /* the latest step had one before it */
    bool unexplained;    /* and files do not account for all that changed in it */
    uint64_t population; /* of that snapshot */
    uint64_t unreadable; /* its files and folders that could not be compared */
    bool less_readable;  /* than the one before */
    unsigned skipped;    /* snapshots that trail_follow could not read */
};

/* As the helper takes it. */
json_t *describe_for_helper(const struct listed_snapshot *entry, uint64_t partition);

/* Whether an error says that files cannot be read there, so that blocks have to do. */
bool files_are_unreadable(int error);

int trail_step(struct trail *trail, const struct listed_snapshot *entry, bool coarse,
               struct problem *problem);

/* On through the present line, from `first` to before `end`. With NULL it ends as the next does. */
int trail_go_on(struct trail *trail, const struct snapshot_list *history,
                const struct listed_snapshot *first, const struct listed_snapshot *end,
                struct problem *problem);

/* Afresh from `first` to the end of the present line. Fails only if no snapshot can be read. */
int trail_follow(struct trail *trail, const struct snapshot_list *history,
                 const struct listed_snapshot *first, struct problem *problem);

enum weighing {
    WEIGH_ALARMED = 1, /* somebody has raised an alarm */
    WEIGH_AT_REST = 2,
    WEIGH_FORGETTING = 4,
};

int trail_weigh(struct trail *trail, unsigned weighing, struct suspicion *suspicion,
                struct problem *problem);

/* "94 files in 7 folders: 90 scrambled, 4 emptied", to be freed. It names none. */
char *suspicion_text(const struct suspicion *suspicion);

#endif
