/* SPDX-License-Identifier: BSD-3-Clause */
#include "walk/changes.h"

bool visible_ancestor(struct volume *volume, const struct version_info *version,
                      struct version_info *ancestor)
{
    *ancestor = *version;
    for (uint32_t steps = 0; steps < VERSIONS_MAX && ancestor->parent.serial; steps++) {
        if (version_describe(volume, ancestor->parent, ancestor) != 0)
            return false;
        if (ancestor->kind == VERSION_SNAPSHOT)
            return true;
    }
    return false;
}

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
           !seal_equal(&leaves->old[changes->index].seal, &leaves->new[changes->index].seal);
}

/* Moves to the next changed block: 1 if there is one. */
static int seek_change(struct changes *changes)
{
    for (;; changes->index++) {
        if (changes->index == LEAF_BLOCKS) {
            int found = volume_next_difference(changes->volume, changes->base, changes->snapshot,
                                               &changes->walk_block, &changes->leaves);
            if (found <= 0)
                return found;
            changes->index = 0;
        }
        if (at_change(changes))
            return 1;
    }
}

int changes_next(struct changes *changes, struct change_run *run)
{
    int found = seek_change(changes);
    *run = (struct change_run){.block = changes->leaves.first_block};
    if (found <= 0)
        return found;

    run->block += changes->index;
    run->pointers = &changes->leaves.new[changes->index];
    run->holes = seal_is_hole(&run->pointers[0].seal);
    while (changes->index < LEAF_BLOCKS && at_change(changes) &&
           seal_is_hole(&run->pointers[run->count].seal) == run->holes) {
        run->data_bytes += run->pointers[run->count++].seal.length;
        changes->index++;
    }
    return 1;
}
