/* SPDX-License-Identifier: BSD-3-Clause */
/* Where two trees can differ, worked out from the blocks that changed. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_SCOPE_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_SCOPE_H

#include "snapshotter/files/trees/file_walk.h"
#include "snapshotter/files/trees/hints.h"

struct scope {
    GHashTable *ids;   /* of what changed, and of every folder above it */
    GHashTable *quiet; /* or else of what did not, nor anything below it; borrowed */
};

/* Leaves `ids` NULL if the whole trees must be compared. */
int scope_find(struct file_tree *old, struct file_tree *new, const struct byte_range *ranges,
               size_t count, struct hint *hints, struct scope *scope);
void scope_clear(struct scope *scope);

/* Reads every folder, so that later calls need not. */
int scope_prepare(struct file_tree *tree, struct hint *hints);

#endif
