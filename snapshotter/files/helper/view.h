/* SPDX-License-Identifier: BSD-3-Clause */
/* The filesystem in a snapshot. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_HELPER_VIEW_H
#define REDOUBT_SNAPSHOTTER_FILES_HELPER_VIEW_H

#include "snapshotter/files/helper/snapshot_disk.h"
#include "snapshotter/files/trees/condition.h"
#include "snapshotter/files/trees/scope.h"

#include <jansson.h>

struct snapshot_view {
    struct snapshot_disk disk;
    struct file_tree *tree;
    uint64_t generation, time_ms;

    /* Since the view that it was opened after. */
    GArray *changed;        /* of byte_range, in the filesystem; NULL if unknown */
    uint64_t written_bytes; /* in the whole snapshot */
};

/*
 * `snapshot` is {name, size, generation, time_ms, partition}, where partition 0 is the largest that
 * can be read. `earlier` may be NULL.
 */
int view_open(const json_t *snapshot, struct snapshot_view *earlier, struct snapshot_view **opened,
              struct problem *problem);
void view_close(struct snapshot_view *view); /* takes NULL */

/* In a hurry it may leave out a few changes of a tree that is torn. */
int view_scope(const struct snapshot_view *old, const struct snapshot_view *new, bool in_a_hurry,
               struct scope *scope);

/* Puts an error of the tree into words, and fails without one too if the snapshot has gone. */
int view_explain(const struct snapshot_view *view, int error, const char *path,
                 struct problem *problem);

/* As a `struct examiner` does it. */
int examine_in_tree(void *unused, struct file_tree *tree, struct file_ref file, uint64_t size,
                    uint64_t effort, struct condition *condition, uint64_t *spent);

#endif
