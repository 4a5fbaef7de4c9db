/* SPDX-License-Identifier: BSD-3-Clause */
/* The walk that a census makes: every node that a version owns, read from the disk. */
#ifndef REDOUBT_STORE_CHECK_TREE_WALK_H
#define REDOUBT_STORE_CHECK_TREE_WALK_H

#include "store/api/check.h"
#include "store/check/loop_guard.h"
#include "store/volume_state.h"

struct census {
    struct volume *volume;
    bool pinning; /* the volume can change, so its heads are walked through hidden snapshots */
    uint64_t generation;                   /* of the newest version that is walked */
    struct census_position start, reached; /* of census_verify */
};

struct survey {
    struct census *census;
    const struct census_visitor *visitor; /* may be NULL */
    bool both_copies;                     /* check them, and report what is found */
    bool repair;
    bool sign_marks; /* of mended nodes, which a primary accepts only under its MAC */
    bool complete;   /* no node was lost */
    struct version_id version;
    struct repeats repeats;

    void *context;
    /* Either may be NULL, and is called without the lock. Blocks that are not its own are holes. */
    void (*node)(struct survey *survey, const struct ref *ref);
    int (*leaf)(struct survey *survey, uint64_t first_block, const struct pointer *pointers);
};

/*
 * With the lock held; may wait. Holds everything written so far still, and calls `frozen`, unless
 * that is NULL, at the very moment from which it does.
 */
int census_pin(struct census *census, void (*frozen)(void *context), void *context);

/* The rest are called without the lock. Between these two, no page that was in use is reused. */
int census_enter(struct census *census, unsigned *ticket);
void census_leave(struct census *census, unsigned ticket);

int survey_progress(const struct survey *survey, uint64_t bytes);
void survey_report(const struct survey *survey, const struct finding *finding);

/* Walks the maps of all versions. */
int survey_maps(struct survey *survey);
/* Checks the stored nodes of a tree that may be changing meanwhile. */
int survey_live_tree(struct survey *survey, const struct tree *tree);

#endif
