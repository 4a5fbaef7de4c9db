/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/bitmap.h"

#include <errno.h>

static void recount(struct bitmap *bitmap)
{
    const uint64_t *summary = bitmap->tree.root.ref.summary;
    const uint64_t pages = bitmap->groups_reached * bitmap->geometry.group_pages;
    bitmap->groups = min_u64(summary[BITMAP_GROUPS], bitmap->groups_reached);
    bitmap->used_pages = min_u64(summary[BITMAP_USED], pages);
    bitmap->free_pages = min_u64(summary[BITMAP_FREE], pages);
}

void bitmap_init(struct bitmap *bitmap, struct cache *cache, const struct geometry *geometry,
                 const struct ref *root, uint64_t groups_reached)
{
    *bitmap = (struct bitmap){
        .cache = cache,
        .geometry = *geometry,
        .tree = {TREE_BITMAP, {.ref = *root}},
        .groups_reached = groups_reached,
    };
    recount(bitmap);
}

static uint64_t first_slot(const struct bitmap *bitmap, struct place place)
{
    return group_start(&bitmap->geometry, place.first_leaf) +
           (uint64_t)place.level * BITMAP_NODE_PAGES;
}

static int place_in_other_slot(void *context, const struct ref *old, struct place place,
                               unsigned copy, uint64_t *page)
{
    const uint64_t first = first_slot(context, place);
    *page = first + (old->page[0] == first ? 2 : 0) + copy;
    return 0;
}

static bool forget_replaced(void *context, const struct ref *ref, struct place place)
{
    (void)context, (void)ref, (void)place;
    return true;
}

static void summarise_leaf(void *context, const uint8_t *page, uint64_t group, uint64_t *summary)
{
    const struct bitmap *bitmap = context;
    const unsigned first = group_header_pages(group);
    uint64_t run = 0;
    uint64_t longest = 0;
    uint64_t used = 0;
    for (unsigned i = first; i < bitmap->geometry.group_pages; i++) {
        run = page[i] ? 0 : run + 1;
        used += page[i] != 0;
        longest = max_u64(longest, run);
    }
    summary[BITMAP_GROUPS] = 1;
    summary[BITMAP_USED] = used;
    summary[BITMAP_FREE] = bitmap->geometry.group_pages - first - used;
    summary[BITMAP_LONGEST_RUN] = longest;
}

/* Children that no page can match, so each is salvaged in turn when it is needed. */
static void fill_with_lost_children(const struct bitmap *bitmap, struct place place, uint8_t *page)
{
    for (unsigned i = 0; i < NODE_CHILDREN; i++) {
        const struct place child = place_child(place, i);
        if (child.first_leaf >= bitmap->groups_reached)
            break;
        const uint64_t groups =
            min_u64(place_end(child), bitmap->groups_reached) - child.first_leaf;
        const uint64_t slot = first_slot(bitmap, child);
        struct ref lost = {.page = {slot, slot + 1}};
        memset(lost.digest, 0xff, HASH_BYTES);
        lost.summary[BITMAP_GROUPS] = groups;
        lost.summary[BITMAP_USED] = groups * bitmap->geometry.group_pages;
        ref_encode(&lost, page + i * REF_BYTES);
    }
}

static bool salvage_as_used(void *context, const struct ref *ref, struct place place, uint8_t *page)
{
    struct bitmap *bitmap = context;
    const uint64_t lost_pages = min_u64(ref->summary[BITMAP_FREE], bitmap->free_pages);
    bitmap->free_pages -= lost_pages;
    bitmap->used_pages += lost_pages;
    if (place.level > 0) {
        fill_with_lost_children(bitmap, place, page);
    } else {
        const unsigned first = group_header_pages(place.first_leaf);
        memset(page + first, 0xff, bitmap->geometry.group_pages - first);
    }
    return true;
}

static struct tree_owner owner_of(struct bitmap *bitmap)
{
    return (struct tree_owner){bitmap, forget_replaced, salvage_as_used, place_in_other_slot,
                               summarise_leaf};
}

static int edit(struct bitmap *bitmap, struct place place, uint8_t **page)
{
    const struct tree_owner owner = owner_of(bitmap);
    return tree_edit(bitmap->cache, &bitmap->tree, &owner, place, page);
}

static int add_group(struct bitmap *bitmap, uint64_t group, uint8_t **leaf)
{
    const struct geometry *geometry = &bitmap->geometry;
    struct io *io = bitmap->cache->io;
    int error = io->ops->allocate(io, group_start(geometry, group) * PAGE_BYTES,
                                  geometry->group_pages * PAGE_BYTES);
    /* A full XFS refuses even to allocate what a file has already. */
    if (!error || (bitmap->replaying && io_lacks_room(error)))
        error = edit(bitmap, (struct place){0, group}, leaf);
    if (error)
        return error;
    bitmap->groups++;
    bitmap->groups_reached = max_u64(bitmap->groups_reached, group + 1);
    bitmap->free_pages += geometry->group_pages - group_header_pages(group);
    return 0;
}

int bitmap_edit(struct bitmap *bitmap, uint64_t group, uint8_t **leaf)
{
    const struct place place = {0, group};
    struct link link;
    int error = tree_find(bitmap->cache, &bitmap->tree, place, NULL, &link);
    if (error == -EBADMSG) {
        uint8_t *parent;
        error = edit(bitmap, (struct place){1, group}, &parent);
        if (!error)
            error = tree_find(bitmap->cache, &bitmap->tree, place, NULL, &link);
    }
    if (error)
        return error;
    if (link.dirty) {
        *leaf = link.dirty->page;
        return 0;
    }
    return link_is_empty(&link) ? add_group(bitmap, group, leaf) : edit(bitmap, place, leaf);
}

int bitmap_rewrite(struct bitmap *bitmap, struct place place)
{
    uint8_t *page;
    return edit(bitmap, place, &page);
}

int bitmap_seek(struct bitmap *bitmap, struct tree_search *search)
{
    for (;;) {
        int result = tree_seek(bitmap->cache, &bitmap->tree, search, NULL);
        if (result != -EBADMSG)
            return result;
        uint8_t *page;
        result = edit(bitmap, search->failed, &page);
        if (result)
            return result;
    }
}

int bitmap_drop_group(struct bitmap *bitmap, uint64_t group)
{
    uint8_t *parent;
    const int error = edit(bitmap, (struct place){1, group}, &parent);
    if (!error)
        memset(parent + group % NODE_CHILDREN * REF_BYTES, 0, REF_BYTES);
    return error;
}

int bitmap_finalize(struct bitmap *bitmap, uint64_t generation)
{
    const struct tree_owner owner = owner_of(bitmap);
    const int error = tree_finalize(bitmap->cache, &bitmap->tree, &owner, generation);
    if (!error)
        recount(bitmap);
    return error;
}
