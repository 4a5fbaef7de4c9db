/* SPDX-License-Identifier: BSD-3-Clause */
/* Lost parts of a map: finding them, and keeping their places. */
#include "store/lost.h"

#include "store/head.h"

#include <errno.h>

_Static_assert(MAP_PART_LEVEL_MAX == MAP_HEIGHT && MAP_PART_LEVEL_BITS == NODE_CHILD_BITS,
               "a part is a subtree");

const uint8_t *lost_block_filler(const struct seal *seal)
{
    static const uint8_t fillers[1 + BLOCK_BYTES] = {1}; /* from 0 and from 1, a bit differs */
    return fillers + (hash_checksum(fillers, seal->length) == seal->checksum);
}

int lost_place_node(struct volume *volume, unsigned level, struct ref *ref)
{
    int error = 0;
    for (unsigned copy = 0; !error && copy < node_copies(TREE_MAP, level); copy++)
        error = allocator_place_node(&volume->allocator, copy, &ref->page[copy]);
    return error;
}

/* Nothing vouches for the summary, so it is kept within what such a subtree can hold. */
int lost_ref(const struct map_part *part, uint64_t birth, struct ref *ref)
{
    const uint64_t blocks = map_part_blocks(part->level);
    *ref = (struct ref){.birth = birth};
    ref->summary[MAP_BLOCKS] = min_u64(part->summary[MAP_BLOCKS], blocks);
    ref->summary[MAP_SECTORS] = min_u64(part->summary[MAP_SECTORS], blocks * PAGE_SECTORS);
    ref->summary[MAP_PAGES] = min_u64(part->summary[MAP_PAGES], map_change_pages(0, blocks));
    ref->summary[MAP_CIPHERS] = part->summary[MAP_CIPHERS];
    memcpy(ref->digest, part->digest, HASH_BYTES);
    return random_bytes(ref->local_hash, HASH_BYTES);
}

struct part_lookup {
    struct version_id version;
    struct place goal;
    struct map_part *part;
};

static int look_up_part(struct volume *volume, void *argument, struct miss *miss)
{
    const struct part_lookup *descent = argument;
    struct view view;
    int error = version_view(volume, descent->version, miss, &view);
    if (error)
        return error;
    struct link link = view.map.root;
    struct place place = place_of_root(TREE_MAP);
    struct node *node;
    while (!(error = link_open(&volume->cache, TREE_MAP, &link, place.level, miss, &node)) &&
           node && place.level > descent->goal.level) {
        const unsigned child = place_child_at(place, descent->goal.first_leaf);
        link_child(node, child, &link);
        place = place_child(place, child);
    }
    *descent->part = (struct map_part){place.level, place.first_leaf * LEAF_BLOCKS, {0}, {0}};
    memcpy(descent->part->digest, link.ref.digest, HASH_BYTES);
    memcpy(descent->part->summary, link.ref.summary, sizeof link.ref.summary);
    return error == -EBADMSG ? 1 : error;
}

int volume_map_part(struct volume *volume, struct version_id version, unsigned level,
                    uint64_t block, struct map_part *part)
{
    if (block >= VOLUME_BLOCKS_MAX)
        return -EINVAL;
    struct part_lookup descent = {version, {level, block / LEAF_BLOCKS}, part};
    volume_lock(volume);
    const int result = volume_look_up(volume, look_up_part, &descent);
    volume_unlock(volume);
    return result;
}

void volume_note_loss(struct volume *volume)
{
    volume_lock(volume);
    if (volume_changeable(volume) == 0 && volume->super.scrub_damage_count == 0) {
        volume->super.scrub_damage_count = 1;
        volume->checkpoint.wanted = true;
        pthread_cond_signal(&volume->work);
    }
    volume_unlock(volume);
}
