/* SPDX-License-Identifier: BSD-3-Clause */
/* A pax archive on the helper's output, with holes, owners, ACLs, attributes and streams. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_HELPER_TAR_H
#define REDOUBT_SNAPSHOTTER_FILES_HELPER_TAR_H

#include "snapshotter/files/trees/file_tree.h"

struct tar;

struct tar *tar_begin(void);

/* Adds a file, or a folder without what it holds. What cannot be read is named in an item. */
int tar_add(struct tar *tar, struct file_tree *tree, struct file_ref file, const char *name);

/* Frees it. An archive that is not `whole` gets no end, so that tar will not take it for one. */
void tar_end(struct tar *tar, bool whole);

#endif
