/* SPDX-License-Identifier: BSD-3-Clause */
/* Trimming and zeroing, which both leave holes. */
#include "store/discard.h"

#include "store/api/blocks.h"
#include "store/checkpoint.h"
#include "store/head.h"
#include "store/journal.h"
#include "store/write.h"

#include <errno.h>

#define DISCARD_BLOCKS ((uint64_t)NODE_CHILDREN * LEAF_BLOCKS)

/* Moves the start of a range up to its first leaf, or to its end if it has none. */
static int look_up_first_leaf(struct volume *volume, void *argument, struct miss *miss)
{
    struct range_lock *range = argument;
    const uint64_t end = range->block + range->count;
    struct tree_search search = {.wanted = link_holds_anything,
                                 .leaf = range->block / LEAF_BLOCKS,
                                 .end = divide_up(end, LEAF_BLOCKS)};
    struct head *head;
    int result = head_for_writing(volume, range->head, &head);
    if (!result)
        result = tree_seek(&volume->cache, &head->map, &search, miss);
    range->block = min_u64(max_u64(range->block, search.leaf * LEAF_BLOCKS), end);
    range->count = end - range->block;
    return result > 0 || result == -EBADMSG ? 0 : result;
}

static int discard_locked(struct volume *volume, struct range_lock *range_lock)
{
    struct head *head;
    uint64_t done = 0;
    head_fetch_leaves(volume, range_lock->head, range_lock->block, range_lock->count);
    int error = write_admit(volume, range_lock->head, URGENCY_TRIM,
                            map_change_pages(range_lock->block, range_lock->count), 0);
    if (!error)
        error = head_for_writing(volume, range_lock->head, &head);
    if (!error)
        error = head_punch(volume, head, range_lock->block, range_lock->count, &done);
    if (done > 0)
        journal_append(volume, range_lock->head, range_lock->block, done, NULL);
    checkpoint_request_if_due(volume);
    return report_damaged_map(volume, error, range_lock->block + done);
}

int blocks_discard(struct volume *volume, struct version_id head, uint64_t block, uint64_t count)
{
    const uint64_t end = block + count;
    int error = 0;
    while (!error && block < end) {
        struct range_lock range_lock = {.head = head, .block = block, .count = end - block};
        volume_lock(volume);
        error = volume_look_up(volume, look_up_first_leaf, &range_lock);
        range_lock.count =
            min_u64(range_lock.count, DISCARD_BLOCKS - range_lock.block % DISCARD_BLOCKS);
        if (!error && range_lock.count > 0) {
            range_lock_take(volume, &range_lock);
            error = discard_locked(volume, &range_lock);
            range_lock_release(volume, &range_lock);
        }
        volume_unlock(volume);
        block = range_lock.block + range_lock.count;
    }
    return error;
}

int volume_zero(struct volume *volume, struct version_id head, uint64_t length, uint64_t offset)
{
    int error = request_check(volume, head, length, offset, true);
    if (error)
        return error;
    const uint64_t before = min_u64(length, -offset % BLOCK_BYTES);
    const uint64_t after = (length - before) % BLOCK_BYTES;
    /* Whole blocks go first: on a full volume they may free the room that the ends need. */
    error = blocks_discard(volume, head, (offset + before) / BLOCK_BYTES,
                           (length - before) / BLOCK_BYTES);
    if (!error)
        error = write_range(volume, head, NULL, before, offset);
    return error ? error : write_range(volume, head, NULL, after, offset + length - after);
}
