/* SPDX-License-Identifier: BSD-3-Clause */
/* What a restore is to do, and afterwards what became of each part. */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_PLAN_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_PLAN_H

#include "admin/fileserver/restore/history.h"

/* A file of the share that has to go. */
struct displaced {
    char *path;              /* NULL for none */
    struct file_status seen; /* when the plan was made; if it differs later, the file stays */
    bool in_snapshot;        /* the plan's `keeper` holds it, so it need not be kept */
};

enum item_outcome {
    OUTCOME_PLANNED,
    OUTCOME_DONE,
    OUTCOME_LEFT_ALONE, /* it has been saved since */
    OUTCOME_FAILED,
};

struct plan_item {
    const char *kind;                   /* "scrambled" */
    char *path;                         /* NULL if nothing is to come back */
    const struct past_snapshot *source; /* NULL for the plan's `undone` */
    char *good_path;
    uint64_t size, bytes;      /* the second is the room that it takes */
    struct displaced occupant; /* what has its name */
    struct displaced leftover; /* what is left of it under another */
    enum item_outcome outcome;
    char *failure;    /* in words */
    bool volume_full; /* is why it failed */
};

struct plan {
    const struct attachment *attachment;
    struct history *history;
    struct file_tree *live;
    struct file_tree *undone;          /* what an earlier restore set aside */
    const struct past_snapshot *since; /* NULL unless it repairs damage */
    struct timespec began;             /* to look at the live files */
    GPtrArray *items;
    uint64_t other_deletions, good_changes;
    uint64_t unreadable;

    /* From plan_room. */
    uint64_t needed_bytes, free_bytes;
    bool lacks_inodes;
    bool volume_is_short;
    bool lacks_snapshot; /* some file cannot give its room, because no snapshot holds it */
    GPtrArray *filler;   /* items whose leftovers go only if nothing else makes room */
    const struct past_snapshot *keeper; /* NULL while there is room to keep what is displaced */
};

/* Clear it also after a failure. */
int plan_start(struct plan *plan, struct history *history, const struct attachment *attachment,
               struct problem *problem);
void plan_clear(struct plan *plan);

/* Each of these three fills the plan. `paths` are relative to the root, and end with NULL. */
int plan_repair(struct plan *plan, const struct past_snapshot *since, enum deletions deletions,
                char *const *paths, struct problem *problem);
int plan_fetch(struct plan *plan, const struct past_snapshot *from, char *const *paths,
               struct problem *problem);
int plan_undo(struct plan *plan, const char *run, char *const *paths, struct problem *problem);

/* The last step: decides what happens if the files do not fit beside those that they replace. */
void plan_room(struct plan *plan);

/* For those that fill it. */
void plan_begin_looking(struct plan *plan);
struct plan_item *plan_add(struct plan *plan, const char *kind, const char *path);
/* False if it changed while the plan was being made. */
bool plan_displace(struct plan *plan, const char *path, struct displaced *displaced);

int plan_source(struct plan *plan, const struct plan_item *item, struct file_tree **tree,
                struct problem *problem);
void plan_item_fail(struct plan_item *item, const char *why);
const char *plan_item_name(const struct plan_item *item); /* its path, or else its leftover's */

#endif
