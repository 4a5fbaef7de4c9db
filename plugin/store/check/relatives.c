/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/check/relatives.h"

#include "store/mark.h"

#include <errno.h>
#include <stdlib.h>

enum descent {
    DESCENT_UNKNOWN,
    DESCENT_HEIR,
    DESCENT_OTHER,
};

/* Notes the answer for each ancestor on the way, so that a long chain is climbed once. */
static bool descends(const struct catalog_entry *entries, uint8_t *known, uint32_t slot)
{
    uint32_t top = slot;
    while (top != SLOT_NONE && known[top] == DESCENT_UNKNOWN)
        top = entries[top].parent;
    const enum descent answer = top == SLOT_NONE ? DESCENT_OTHER : known[top];
    for (; slot != top; slot = entries[slot].parent)
        known[slot] = answer;
    return answer == DESCENT_HEIR;
}

int relatives_find(struct relatives *relatives, struct volume *volume, uint32_t slot,
                   uint64_t birth)
{
    const struct catalog_entry *entries = volume->catalog.entries;
    const uint32_t slots = volume->catalog.slots;
    while (entries[slot].parent != SLOT_NONE && entries[entries[slot].parent].generation >= birth)
        slot = entries[slot].parent;
    if (kind_is_head(entries[slot].kind)) /* it arrived after the check began */
        return -EBUSY;
    *relatives = (struct relatives){volume, birth, entries[slot].parent,
                                    calloc(slots, sizeof *relatives->heirs), 0};
    uint8_t *known = calloc(slots, 1);
    const int error = known && relatives->heirs ? 0 : -ENOMEM;
    if (!error)
        known[slot] = DESCENT_HEIR;
    /* What a head has inherited is in the hidden snapshot that the check put under it. */
    for (uint32_t other = 0; !error && other < slots; other++)
        if (entries[other].kind && !kind_is_head(entries[other].kind) && other != slot &&
            descends(entries, known, other))
            relatives->heirs[relatives->heir_count++] = other;
    free(known);
    return error;
}

/* Only a node that the disk gives, and gives wrong, is sure not to come back. */
static bool is_lost_for_good(const struct cache *cache, const struct miss *node)
{
    _Alignas(IO_ALIGNMENT) uint8_t page[PAGE_BYTES];
    for (unsigned copy = 0; copy < node_copies(TREE_MAP, node->level); copy++)
        if (io_read(cache->io, node->ref.page[copy] * PAGE_BYTES, page, PAGE_BYTES) != 0 ||
            node_matches(TREE_MAP, node->level, page, &node->ref) ||
            mark_holds(page, node->level, &node->ref, cache->mark_key))
            return false;
    return true;
}

/* A version's node at `goal`, or NULL unless it is readable and was born after `born_after`. */
static int open_node(struct volume *volume, uint32_t slot, struct place goal, uint64_t born_after,
                     struct ref *ref, struct node **node)
{
    struct record record;
    *node = NULL;
    int error =
        volume->check_holds ? catalog_get(&volume->catalog, slot, NULL, &record) : -ECANCELED;
    if (error)
        return error;
    *ref = record.root;
    for (struct place place = place_of_root(TREE_MAP); ref->birth > born_after;) {
        struct node *opened;
        error = cache_get(&volume->cache, ref, TREE_MAP, place.level, NULL, &opened);
        if (error == -EBADMSG)
            return is_lost_for_good(&volume->cache, &(struct miss){*ref, TREE_MAP, place.level})
                       ? 0
                       : -EAGAIN;
        if (error || place.level == goal.level) {
            *node = error ? NULL : opened;
            return error;
        }
        const unsigned child = place_child_at(place, goal.first_leaf);
        ref_decode(opened->page + child * REF_BYTES, ref);
        place = place_child(place, child);
    }
    return 0;
}

static void take_inherited(const struct relatives *relatives, const struct node *node,
                           uint8_t *inherited)
{
    for (unsigned i = 0; node->level == 0 && i < LEAF_BLOCKS; i++) {
        struct pointer pointer;
        leaf_get(node->page, i, &pointer);
        if (!seal_is_hole(&pointer.seal) && pointer.birth <= relatives->birth)
            pointer_encode(&pointer, inherited + i * POINTER_BYTES);
    }
    for (unsigned i = 0; node->level > 0 && i < NODE_CHILDREN; i++) {
        struct ref ref;
        ref_decode(node->page + i * REF_BYTES, &ref);
        if (!ref_is_null(&ref) && ref.birth <= relatives->birth)
            ref_encode(&ref, inherited + i * REF_BYTES);
    }
}

/* Sharing with the parent only saves space, so a node that it cannot read is passed over. */
static int read_parent(const struct relatives *relatives, struct place place,
                       struct relatives_node *found)
{
    struct node *node;
    volume_lock(relatives->volume);
    const int error =
        open_node(relatives->volume, relatives->parent, place, 0, &found->parents_ref, &node);
    if (node)
        memcpy(found->parents, node->page, PAGE_BYTES);
    volume_unlock(relatives->volume);
    return error == -EAGAIN ? 0 : error;
}

int relatives_read(const struct relatives *relatives, struct place place,
                   struct relatives_node *found)
{
    memset(found, 0, sizeof *found);
    int error = relatives->parent == SLOT_NONE ? 0 : read_parent(relatives, place, found);
    for (uint32_t i = 0; !error && i < relatives->heir_count; i++) {
        struct ref ref;
        struct node *node;
        volume_lock(relatives->volume);
        error =
            open_node(relatives->volume, relatives->heirs[i], place, relatives->birth, &ref, &node);
        if (node)
            take_inherited(relatives, node, found->inherited);
        volume_unlock(relatives->volume);
    }
    return error;
}
