/* SPDX-License-Identifier: BSD-3-Clause */
/* The walk that a check makes: every node that a version owns, read from the disk. */
#ifndef REDOUBT_STORE_CHECK_TREE_WALK_H
#define REDOUBT_STORE_CHECK_TREE_WALK_H

#include "store/api/check.h"
#include "store/check/loop_guard.h"
#include "store/volume_state.h"

struct store_check {
    struct volume *volume;
    bool pinning; /* the volume can change, so its heads are walked through hidden snapshots */
    uint64_t generation;                  /* of the newest version that is walked */
    struct check_position start, reached; /* of store_check_verify */
};

struct tree_walk {
    struct store_check *check;
    const struct check_visitor *visitor; /* may be NULL */
    bool both_copies;                    /* check them, and report what is found */
    bool repair;
    bool sign_marks; /* of mended nodes, which a primary accepts only under its MAC */
    bool complete;   /* no node was lost */
    struct version_id version;
    struct loop_guard loop_guard;

    void *context;
    /* Either may be NULL, and is called without the lock. Blocks that are not its own are holes. */
    void (*node)(struct tree_walk *walk, const struct ref *ref);
    int (*leaf)(struct tree_walk *walk, uint64_t first_block, const struct pointer *pointers);
};

/*
 * With the lock held; may wait. Holds everything written so far still, and calls `frozen`, unless
 * that is NULL, at the very moment from which it does.
 */
int store_check_pin(struct store_check *check, void (*frozen)(void *context), void *context);

/* The rest are called without the lock. Between these two, no page that was in use is reused. */
int store_check_enter(struct store_check *check, unsigned *ticket);
void store_check_leave(struct store_check *check, unsigned ticket);

int tree_walk_progress(const struct tree_walk *walk, uint64_t bytes);
void tree_walk_report(const struct tree_walk *walk, const struct finding *finding);

/* Walks the maps of all versions. */
int tree_walk_maps(struct tree_walk *walk);
/* Checks the stored nodes of a tree that may be changing meanwhile. */
int tree_walk_live_tree(struct tree_walk *walk, const struct tree *tree);

#endif
