/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A block only ever sits at one position, so no reference counts are needed: the doomed version
 * and its one child are walked side by side, and what was born after the parent and is not in the
 * child is freed.
 */
#include "store/reaper.h"

#include "store/checkpoint.h"
#include "store/head.h"
#include "store/key_sets.h"
#include "store/reserve.h"

#include <errno.h>

#define LEAVES_PER_STEP 16
#define PAUSED 1
#define REMOVAL_PAGES (2 * RECORD_CHANGE_PAGES + KEY_SET_CHANGE_PAGES)

struct reaping {
    struct volume *volume;
    struct miss *miss;
    uint64_t generation;
    uint64_t parent_generation;
    unsigned leaves_left;
};

static void free_blocks(const struct reaping *reaping, const struct node *leaf,
                        const struct node *counterpart)
{
    for (unsigned i = 0; i < LEAF_BLOCKS; i++) {
        struct pointer own;
        struct pointer childs = {0};
        if (!leaf_cipher(leaf->page, i))
            continue;
        leaf_get(leaf->page, i, &own);
        if (counterpart)
            leaf_get(counterpart->page, i, &childs);
        const bool inherited = !seal_is_hole(&childs.seal) && childs.birth <= reaping->generation;
        if (own.birth > reaping->parent_generation && !inherited)
            allocator_free(&reaping->volume->allocator, own.sector, seal_sectors(&own.seal));
    }
}

static int reap_subtree(struct reaping *reaping, const struct link *own, const struct link *childs,
                        struct place place);

static int reap_children(struct reaping *reaping, const struct node *node,
                         const struct node *counterpart, struct place place)
{
    const uint64_t cursor = reaping->volume->super.reaping_cursor / LEAF_BLOCKS;
    for (unsigned child = place_child_at(place, cursor); child < NODE_CHILDREN; child++) {
        struct link own;
        struct link childs;
        link_child(node, child, &own);
        link_child(counterpart, child, &childs);
        const int result = reap_subtree(reaping, &own, &childs, place_child(place, child));
        if (result)
            return result;
    }
    return 0;
}

static int reap_node(struct reaping *reaping, const struct link *own, const struct link *childs,
                     struct place place)
{
    struct cache *cache = &reaping->volume->cache;
    struct node *node;
    struct node *counterpart;
    if (reaping->leaves_left == 0)
        return PAUSED;
    int result = link_open(cache, TREE_MAP, own, place.level, reaping->miss, &node);
    if (!result)
        result = link_open(cache, TREE_MAP, childs, place.level, reaping->miss, &counterpart);
    if (result)
        return result == -EBADMSG ? 0 : result; /* past damage it leaks, for scrub to reclaim */

    if (place.level > 0) {
        result = reap_children(reaping, node, counterpart, place);
        if (result)
            return result;
    } else {
        free_blocks(reaping, node, counterpart);
        reaping->leaves_left--;
    }
    allocator_free_node(&reaping->volume->allocator, &own->ref);
    cache_demote(cache, node);
    return 0;
}

/* Returns 0 with the cursor past the subtree, or PAUSED or -errno with the cursor inside it. */
static int reap_subtree(struct reaping *reaping, const struct link *own, const struct link *childs,
                        struct place place)
{
    const bool parents = ref_is_null(&own->ref) || own->ref.birth <= reaping->parent_generation;
    const bool inherited =
        !childs->dirty && !ref_is_null(&childs->ref) && childs->ref.birth <= reaping->generation;
    const int result = parents || inherited ? 0 : reap_node(reaping, own, childs, place);
    if (!result)
        reaping->volume->super.reaping_cursor = place_end(place) * LEAF_BLOCKS;
    return result;
}

static int root_of(struct volume *volume, uint32_t slot, struct miss *miss, struct link *root)
{
    const struct catalog_entry *entry = &volume->catalog.entries[slot];
    if (kind_is_head(entry->kind)) {
        *root = head_find(volume, entry->serial)->map.root;
        return 0;
    }
    struct record record;
    const int error = catalog_get(&volume->catalog, slot, miss, &record);
    if (!error)
        *root = (struct link){.ref = record.root};
    return error;
}

static bool may_go_on(const struct volume *volume)
{
    return volume_changeable(volume) == 0 && !volume->check_holds;
}

/* Everything is looked up afresh, since the lock may have been let go: the child can change. */
static int reap_some(struct volume *volume, void *argument, struct miss *miss)
{
    struct reaping *reaping = argument;
    const uint32_t slot = volume->super.reaping_slot;
    if (!may_go_on(volume) || slot == SLOT_NONE ||
        volume->super.reaping_cursor == VOLUME_BLOCKS_MAX)
        return 0;
    const struct catalog_entry *entry = &volume->catalog.entries[slot];
    struct link own;
    struct link childs = {0};
    int error = root_of(volume, slot, miss, &own);
    if (!error && entry->children > 0)
        error = root_of(volume, entry->child_xor, miss, &childs);
    if (error)
        return error;
    reaping->miss = miss;
    reaping->generation = entry->generation;
    reaping->parent_generation = shared_until(volume, slot, 0);
    return reap_subtree(reaping, &own, &childs, place_of_root(TREE_MAP));
}

static int remove_record(struct volume *volume)
{
    static const struct keyslots no_keyslots;
    struct catalog *catalog = &volume->catalog;
    const uint32_t slot = volume->super.reaping_slot;
    const struct catalog_entry entry = catalog->entries[slot];
    int error = key_sets_put(catalog, slot, &no_keyslots);
    if (error == -EBADMSG) /* they are as good as gone */
        error = 0;
    if (!error && entry.children > 0) {
        struct record child;
        error = catalog_get(catalog, entry.child_xor, NULL, &child);
        child.parent = entry.parent;
        if (!error)
            error = catalog_put(catalog, entry.child_xor, &child);
    }
    if (!error)
        error = catalog_put(catalog, slot, &(struct record){0});
    volume->super.reaping_slot = error ? slot : SLOT_NONE;
    volume->super.reaping_cursor = error ? VOLUME_BLOCKS_MAX : 0;
    volume->may_reap = true;
    return error;
}

static bool choose_next(struct volume *volume)
{
    const struct catalog *catalog = &volume->catalog;
    if (!volume->may_reap)
        return false;
    for (uint32_t slot = 0; catalog->counts[VERSION_HIDDEN] > 0 && slot < catalog->slots; slot++) {
        if (catalog->entries[slot].kind == VERSION_HIDDEN && catalog->entries[slot].children <= 1) {
            volume->super.reaping_slot = slot;
            volume->super.reaping_cursor = 0;
            return true;
        }
    }
    volume->may_reap = false;
    return false;
}

/* Asks for a checkpoint where only that can help. */
static bool has_room_to_go_on(struct volume *volume)
{
    const bool removing = volume->super.reaping_cursor == VOLUME_BLOCKS_MAX;
    if (volume->cache.dirty_nodes < checkpoint_dirty_limit(volume) * 3 / 2 &&
        (!removing || reserve_check(volume, URGENCY_ESSENTIAL, REMOVAL_PAGES) == 0))
        return true;
    if (volume->cache.dirty_nodes > 0)
        volume->checkpoint.wanted = true;
    return false;
}

bool reaper_step(struct volume *volume)
{
    assert(volume_is_locked(volume));
    if (!may_go_on(volume) || (volume->super.reaping_slot == SLOT_NONE && !choose_next(volume)) ||
        !has_room_to_go_on(volume))
        return false;
    struct reaping reaping = {.volume = volume, .leaves_left = LEAVES_PER_STEP};
    const int result = volume->super.reaping_cursor == VOLUME_BLOCKS_MAX
                           ? remove_record(volume)
                           : volume_look_up(volume, reap_some, &reaping);
    if (result < 0)
        volume_fail(volume, result, "deleting a snapshot");
    /* Once there is nothing more to remove, a checkpoint makes the space usable. */
    else if (volume->super.reaping_slot == SLOT_NONE && !choose_next(volume))
        volume->checkpoint.wanted = true;
    return true;
}

static int finish_deletions(struct volume *volume, struct problem *problem)
{
    for (;;) {
        const int error = volume_changeable(volume);
        if (error)
            return explain(problem, error);
        if (volume->check_holds)
            return problem_set(problem, -EBUSY,
                               "a scrub is running; the space will be freed when it has ended");
        if (reaper_step(volume)) {
            volume_unlock(volume); /* so that clients get their turn */
            volume_lock(volume);
            continue;
        }
        const bool unfinished = volume->super.reaping_slot != SLOT_NONE;
        if (unfinished && !volume->checkpoint.wanted && volume->checkpoint.phase == CHECKPOINT_IDLE)
            return explain(problem, -ENOSPC);
        const int saved = checkpoint_through(volume, open_generation(volume));
        if (saved ? !volume->failure : !unfinished)
            return explain(problem, saved);
    }
}

int volume_finish_deletions(struct volume *volume, struct problem *problem)
{
    volume_lock(volume);
    const int error = finish_deletions(volume, problem);
    volume_unlock(volume);
    return error;
}
