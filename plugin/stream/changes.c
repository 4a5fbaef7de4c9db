/* SPDX-License-Identifier: BSD-3-Clause */
#include "stream/changes.h"

#include "common/bytes.h"

#include <errno.h>

void changes_begin(struct changes *changes, struct volume *volume, struct version_id base,
                   struct version_id snapshot, uint64_t start_block)
{
    *changes = (struct changes){
        .volume = volume,
        .base = base,
        .snapshot = snapshot,
        .start_block = start_block,
        .walk_block = start_block,
        .index = LEAF_BLOCKS,
    };
}

static bool at_change(const struct changes *changes)
{
    const struct leaf_pair *leaves = &changes->leaves;
    return leaves->first_block + changes->index >= changes->start_block &&
           (leaves->first_block < changes->baseless_end ||
            !seal_equal(&leaves->old[changes->index].seal, &leaves->new[changes->index].seal));
}

static bool take_run_from_leaf(struct changes *changes, struct change_run *run)
{
    while (changes->index < LEAF_BLOCKS && !at_change(changes))
        changes->index++;
    if (changes->index == LEAF_BLOCKS)
        return false;
    run->block = changes->leaves.first_block + changes->index;
    run->pointers = &changes->leaves.new[changes->index];
    run->holes = seal_is_hole(&run->pointers[0].seal);
    while (changes->index < LEAF_BLOCKS && at_change(changes) &&
           seal_is_hole(&run->pointers[run->count].seal) == run->holes) {
        run->data_bytes += run->pointers[run->count++].seal.length;
        changes->index++;
    }
    return true;
}

/* A part can only be named whole, so it fails if the walk is already inside it. */
static int take_lost_part(struct changes *changes, struct change_run *run)
{
    const int lost =
        volume_map_part(changes->volume, changes->snapshot, 0, changes->walk_block, &run->part);
    if (lost <= 0 || run->part.first_block != changes->walk_block)
        return lost < 0 ? lost : -EIO;
    run->lost = true;
    run->count = map_part_blocks(run->part.level);
    changes->walk_block += run->count;
    return 1;
}

/* Each of these two loads a leaf or makes a run: 1, or 0 at the end, or -errno. */
static int step_without_base(struct changes *changes, struct change_run *run)
{
    uint64_t after = changes->walk_block;
    const int found = volume_next_difference(changes->volume, (struct version_id){0},
                                             changes->snapshot, &after, &changes->leaves);
    if (found < 0 && found != -EIO)
        return found;
    const uint64_t next =
        found ? min_u64(changes->leaves.first_block, changes->baseless_end) : changes->baseless_end;
    if (next > changes->walk_block) {
        run->holes = true;
        run->count = next - changes->walk_block;
        changes->walk_block = next;
        return 1;
    }
    if (found == -EIO)
        return take_lost_part(changes, run);
    changes->walk_block = after;
    changes->index = 0;
    return 1;
}

static int step(struct changes *changes, struct change_run *run)
{
    const int found = volume_next_difference(changes->volume, changes->base, changes->snapshot,
                                             &changes->walk_block, &changes->leaves);
    if (found > 0)
        changes->index = 0;
    if (found != -EIO)
        return found;
    run->block = changes->leaves.first_block;
    if (!changes->pass_damage)
        return found;
    changes->baseless_end = changes->walk_block;
    changes->walk_block = max_u64(changes->leaves.first_block, changes->start_block);
    return 1;
}

int changes_next(struct changes *changes, struct change_run *run)
{
    int found;
    do {
        *run = (struct change_run){.block = changes->walk_block};
        if (take_run_from_leaf(changes, run))
            return 1;
        found = changes->walk_block < changes->baseless_end ? step_without_base(changes, run)
                                                            : step(changes, run);
    } while (found > 0 && !run->count);
    return found;
}
