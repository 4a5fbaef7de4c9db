/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/invariants.h"

#include "store/head.h"

static bool generation_is_closing(const struct volume *volume)
{
    const enum checkpoint_phase phase = volume->checkpoint.phase;
    return phase != CHECKPOINT_IDLE && phase != CHECKPOINT_RELEASE;
}

void invariants_assert(const struct volume *volume)
{
    const struct journal *journal = &volume->journal;
    const struct cache *cache = &volume->cache;
    assert(volume_is_locked(volume));
    if (volume->failure) /* which may have come in the middle of a change */
        return;
    assert(open_generation(volume) == volume->super.generation + 1 + generation_is_closing(volume));
    assert(cache->frozen_nodes == 0 || volume->checkpoint.phase == CHECKPOINT_NODES);
    assert(cache->dirty_pages <= 2 * cache->dirty_nodes);
    assert(journal->frozen_bytes <= journal->pending_bytes);
    assert(journal->pending_bytes <= journal->entry_room);
    assert(journal->durable_changes <= journal->changes);
    assert(journal->next.position - journal->oldest_position <=
           volume->super.geometry.journal_pages);
    assert(volume->head_count <= HEADS_MAX);
}

struct dirty_count {
    uint64_t nodes, pages;
};

static void count_dirty(const struct node *node, struct dirty_count *count)
{
    if (!node)
        return;
    count->nodes++;
    count->pages += node->kind == TREE_BITMAP ? 0 : node_copies(node->kind, node->level);
    for (unsigned child = 0; node->level > 0 && child < NODE_CHILDREN; child++)
        count_dirty(node->dirty_child[child], count);
}

static uint64_t length_of(const struct node_queue *queue)
{
    uint64_t length = 0;
    for (const struct node *node = TAILQ_FIRST(queue); node; node = TAILQ_NEXT(node, queue))
        length++;
    return length;
}

static bool cache_adds_up(const struct volume *volume)
{
    const struct cache *cache = &volume->cache;
    struct dirty_count dirty = {0};
    count_dirty(volume->allocator.bitmap.tree.root.dirty, &dirty);
    count_dirty(volume->catalog.records.root.dirty, &dirty);
    count_dirty(volume->catalog.keysets.root.dirty, &dirty);
    for (unsigned i = 0; i < volume->head_count; i++)
        count_dirty(volume->heads[i].map.root.dirty, &dirty);
    return dirty.nodes == cache->dirty_nodes && dirty.pages == cache->dirty_pages &&
           length_of(&cache->clean) == cache->clean_nodes &&
           length_of(&cache->frozen) == cache->frozen_nodes;
}

struct page_count {
    uint64_t used, free;
};

/* A subtree that has not changed is taken at its summary's word. */
static void count_pages(const struct geometry *geometry, const struct link *link,
                        struct place place, struct page_count *count)
{
    if (!link->dirty) {
        count->used += link->ref.summary[BITMAP_USED];
        count->free += link->ref.summary[BITMAP_FREE];
    } else if (place.level == 0) {
        for (unsigned i = group_header_pages(place.first_leaf); i < geometry->group_pages; i++)
            ++*(link->dirty->page[i] ? &count->used : &count->free);
    } else {
        for (unsigned i = 0; i < NODE_CHILDREN; i++) {
            struct link child;
            link_child(link->dirty, i, &child);
            count_pages(geometry, &child, place_child(place, i), count);
        }
    }
}

static bool bitmap_adds_up(const struct bitmap *bitmap)
{
    struct page_count count = {0};
    count_pages(&bitmap->geometry, &bitmap->tree.root, place_of_root(TREE_BITMAP), &count);
    return count.used == bitmap->used_pages && count.free == bitmap->free_pages;
}

static bool held_pages_add_up(const struct held_pages *held, enum held_reason reason)
{
    uint64_t total = 0;
    for (size_t bucket = 0; bucket < HELD_BUCKETS; bucket++) {
        const struct held_group *group;
        SLIST_FOREACH(group, &held->buckets[bucket], link)
        {
            uint64_t pages = 0;
            for (size_t word = 0; word < HELD_WORDS; word++)
                pages += (uint64_t)__builtin_popcountll(group->bits[reason][word]);
            if (pages != group->pages[reason])
                return false;
            total += pages;
        }
    }
    return total == held->pages[reason];
}

static bool catalog_adds_up(struct volume *volume)
{
    const struct catalog *catalog = &volume->catalog;
    uint32_t counts[VERSION_HIDDEN + 1] = {0};
    uint64_t children = 0, with_parent = 0, heads = 0;
    for (const struct catalog_entry *entry = catalog->entries;
         entry < catalog->entries + catalog->slots; entry++) {
        if (!entry->kind)
            continue;
        counts[entry->kind]++;
        children += entry->children;
        with_parent += entry->parent != SLOT_NONE;
        heads += kind_is_head(entry->kind);
        if (kind_is_head(entry->kind) != (head_find(volume, entry->serial) != NULL))
            return false;
    }
    return memcmp(counts + 1, catalog->counts + 1, sizeof counts - sizeof *counts) == 0 &&
           children == with_parent && heads == volume->head_count;
}

static const char *find_wrong_sum(struct volume *volume)
{
    const struct allocator *allocator = &volume->allocator;
    if (!cache_adds_up(volume))
        return "the nodes in the cache";
    if (!bitmap_adds_up(&allocator->bitmap))
        return "the used and free pages";
    for (enum held_reason reason = 0; reason < HELD_REASONS; reason++)
        if (!held_pages_add_up(&allocator->held, reason))
            return "the pages held back";
    if (allocator_available(allocator) < volume->cache.dirty_pages + volume->promised_pages)
        return "the room for the next checkpoint";
    return catalog_adds_up(volume) ? NULL : "the versions in the catalog";
}

const char *invariants_recount(struct volume *volume)
{
    volume_lock(volume);
    const char *wrong = volume->failure ? NULL : find_wrong_sum(volume);
    volume_unlock(volume);
    return wrong;
}
