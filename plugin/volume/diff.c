/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/diff.h"

#include "common/bytes.h"

#include <errno.h>

static int grow_to_fit(struct diff *diff, struct version_id version)
{
    if (version.serial == 0)
        return 0;
    struct version_info info;
    int error = version_describe(diff->volume, version, &info);
    if (error == 0)
        diff->size = max_u64(diff->size, info.record.size);
    return error;
}

int diff_begin(struct diff *diff, struct volume *volume, struct version_id old,
               struct version_id new, uint64_t offset)
{
    *diff = (struct diff){.volume = volume, .old = old, .new = new, .block = offset / BLOCK_BYTES};
    int error = grow_to_fit(diff, old);
    return error ? error : grow_to_fit(diff, new);
}

/* Moves on to a block that `pair` answers for. 1, or 0 at the end. */
static int load(struct diff *diff)
{
    const uint64_t end = divide_up(diff->size, BLOCK_BYTES);
    if (diff->block >= end)
        return 0;
    if (diff->block < diff->loaded_end)
        return 1;
    if (!progress_report(diff->progress, diff->block * BLOCK_BYTES, diff->size))
        return -EINTR;

    uint64_t next = diff->block;
    int found = volume_next_difference(diff->volume, diff->old, diff->new, &next, &diff->pair);
    diff->unreadable = found == -EIO;
    if (found < 0 && !diff->unreadable)
        return found;
    diff->block = found == 0 ? end : max_u64(diff->block, diff->pair.first_block);
    diff->loaded_end = min_u64(next, end);
    return diff->block < diff->loaded_end;
}

static enum change change_here(const struct diff *diff)
{
    if (diff->unreadable)
        return CHANGE_UNREADABLE;
    const uint64_t index = diff->block - diff->pair.first_block;
    const struct seal *old = &diff->pair.old[index].seal;
    const struct seal *new = &diff->pair.new[index].seal;
    if (seal_equal(old, new))
        return CHANGE_NONE;
    if (seal_is_hole(old))
        return CHANGE_ADDED;
    return seal_is_hole(new) ? CHANGE_REMOVED : CHANGE_MODIFIED;
}

int diff_next(struct diff *diff, struct changed_extent *extent)
{
    *extent = (struct changed_extent){0};
    int more;
    while ((more = load(diff)) > 0) {
        const enum change change = change_here(diff);
        const uint64_t offset = diff->block * BLOCK_BYTES;
        if (extent->change == CHANGE_NONE)
            *extent = (struct changed_extent){.offset = offset, .change = change};
        else if (change != extent->change || offset != extent->offset + extent->length)
            return 1;
        diff->block = diff->unreadable ? diff->loaded_end : diff->block + 1;
        extent->length = min_u64(diff->block * BLOCK_BYTES, diff->size) - extent->offset;
        if (change != CHANGE_NONE && diff->longest > 0 && extent->length >= diff->longest)
            return 1;
    }
    return more < 0 ? more : extent->change != CHANGE_NONE;
}

const char *change_name(enum change change)
{
    static const char *const names[] = {
        [CHANGE_NONE] = "unchanged",        [CHANGE_ADDED] = "added",
        [CHANGE_MODIFIED] = "modified",     [CHANGE_REMOVED] = "removed",
        [CHANGE_UNREADABLE] = "unreadable",
    };
    return names[change];
}
