/* SPDX-License-Identifier: BSD-3-Clause */
/* What a replay of the journal of ext3 or ext4 would write, found without writing anything. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_READERS_JBD2_H
#define REDOUBT_SNAPSHOTTER_FILES_READERS_JBD2_H

#include <glib.h>

#include "snapshotter/files/readers/ranges.h"
#include "snapshotter/files/readers/readers.h"

/* A stretch of the journal's blocks that is in one piece on the disk. */
struct jbd2_run {
    uint32_t position, length;
    uint64_t block;
};

struct jbd2;

/*
 * `runs` holds struct jbd2_run, in order from position 0 without gaps; the journal keeps a
 * reference. Transactions of `earlier`, which may be NULL, are not read again unless they lie in
 * `changed`.
 */
int jbd2_scan(struct disk *disk, uint32_t block_size, GArray *runs, const struct jbd2 *earlier,
              struct range_list changed, struct jbd2 **result);
void jbd2_free(struct jbd2 *journal);

/* In all that follows, NULL is a journal with nothing to replay. */

bool jbd2_holds(const struct jbd2 *journal, uint64_t block);
/* The newest contents of a block that it holds. */
int jbd2_read(const struct jbd2 *journal, uint64_t block, uint8_t *buffer);
/* Appends the numbers of the blocks that it holds, as uint64_t. */
void jbd2_list(const struct jbd2 *journal, GArray *blocks);
/* Whether a block is sure to read the same after either replay, on disks that differ so. */
bool jbd2_same_block(const struct jbd2 *one, const struct jbd2 *other, uint64_t block,
                     uint32_t block_size, struct range_list changed);

#endif
