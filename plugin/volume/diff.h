/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The extents in which two versions differ, in ascending order. It needs no key, its cost follows
 * the change, and it holds nothing between calls, so a walk can be dropped or resumed anywhere.
 * Blocks are compared by their seals: one that was written again with the same bytes has changed.
 */
#ifndef REDOUBT_VOLUME_DIFF_H
#define REDOUBT_VOLUME_DIFF_H

#include "store/api/transfer.h"
#include "volume/progress.h"

enum change {
    CHANGE_NONE,
    CHANGE_ADDED,      /* a hole in the old version, data in the new */
    CHANGE_MODIFIED,   /* data in both */
    CHANGE_REMOVED,    /* data in the old version, a hole in the new */
    CHANGE_UNREADABLE, /* the map of either is damaged here */
};

/* In bytes: whole blocks, but for a last block that the larger version ends within. */
struct changed_extent {
    uint64_t offset, length;
    enum change change;
};

struct diff {
    /* The caller may set these after diff_begin. */
    const struct progress *progress; /* told how far into the volume the walk has come */
    uint64_t longest;                /* extents are cut at this many bytes, unless it is 0 */

    struct volume *volume;
    struct version_id old, new;
    uint64_t size;
    uint64_t block;      /* the next to look at */
    uint64_t loaded_end; /* `pair` answers for blocks up to here */
    bool unreadable;
    struct leaf_pair pair;
};

/* Starts at the block that holds `offset`. Either version may be none, which is all holes. */
int diff_begin(struct diff *diff, struct volume *volume, struct version_id old,
               struct version_id new, uint64_t offset);

/* 1 with the next extent, as long as it can be made; 0 at the end; or a negative errno. */
int diff_next(struct diff *diff, struct changed_extent *extent);

/* "added", "modified", "removed" or "unreadable". */
const char *change_name(enum change change);

#endif
