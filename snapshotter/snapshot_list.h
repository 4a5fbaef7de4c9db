/* SPDX-License-Identifier: BSD-3-Clause */
/* A volume's snapshots and alarm, as the snapshotter sees them. */
#ifndef REDOUBT_SNAPSHOTTER_SNAPSHOT_LIST_H
#define REDOUBT_SNAPSHOTTER_SNAPSHOT_LIST_H

#include "control/client.h"
#include "volume/describe.h"

/* Times are on the volume's own clock, but for wall_ms. */
struct listed_snapshot {
    char name[VERSION_NAME_MAX + 1];
    uint64_t generation;
    int64_t wall_ms;
    uint64_t arrived_ms;
    uint64_t locked_until_ms;
    uint64_t changed_bytes;
    bool held;
    enum snapshot_origin origin;
    enum snapshot_verdict verdict;
    enum snapshot_validation validation;
    uint64_t size;
    uint64_t parent; /* the generation of the snapshot that it grew from; 0 if there is none */
    bool in_line;    /* of the present history, and not left behind by a rollback */
};

struct snapshot_list {
    struct listed_snapshot *entries; /* oldest first */
    size_t count;
    uint64_t clock_ms;
    int64_t wall_ms;
    uint64_t last_clean; /* the generation to recover to; 0 if there is none */
};

/* Replaces what `history` held, which starts as {0}. With `newest`, loads no more than that many.
 */
int snapshot_list_load(struct control *control, size_t newest, struct snapshot_list *history,
                       struct problem *problem);
void snapshot_list_free(struct snapshot_list *history);

struct listed_snapshot *snapshot_list_find(const struct snapshot_list *history,
                                           uint64_t generation); /* or NULL */

/* -ENOENT unless exactly one has that name, in either spelling of its accents. */
int snapshot_list_named(const struct snapshot_list *history, const char *name,
                        const struct listed_snapshot **found, struct problem *problem);

/* The next in the present line after `entry`, or the first if that is NULL; NULL past the last. */
const struct listed_snapshot *snapshot_list_next(const struct snapshot_list *history,
                                                 const struct listed_snapshot *entry);

/* The last in the present line below that generation, or else the first; NULL if it is empty. */
const struct listed_snapshot *snapshot_list_before(const struct snapshot_list *history,
                                                   uint64_t generation);

#endif
