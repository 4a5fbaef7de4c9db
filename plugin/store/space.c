/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/space.h"

#include <errno.h>

enum run_grade {
    RUN_LONG,
    RUN_SHORT,
    RUN_ANY,
};

void space_destroy(struct space *space)
{
    for (enum fence_reason reason = 0; reason < FENCE_REASONS; reason++)
        fence_lower_all(&space->fences, reason);
    if (space->bitmap.cache)
        tree_abandon(space->bitmap.cache, &space->bitmap.tree);
}

uint64_t space_awaiting_reuse(const struct space *space)
{
    return space->fences.pages[FENCE_FREED_EVEN] + space->fences.pages[FENCE_FREED_ODD];
}

uint64_t space_available(const struct space *space)
{
    return excess(space->bitmap.free_pages,
                  space_awaiting_reuse(space) + space->fences.pages[FENCE_RESERVED]);
}

uint64_t space_untaken(const struct space *space)
{
    const struct geometry *geometry = &space->bitmap.geometry;
    return excess(group_count(geometry), space->bitmap.groups) *
           (geometry->group_pages - BITMAP_NODE_PAGES);
}

static void search_again_from(struct space *space, uint64_t page)
{
    for (size_t grade = 0; grade < RUN_GRADES; grade++)
        space->searched[grade] = min_u64(space->searched[grade], page);
}

void space_forget_searches(struct space *space)
{
    search_again_from(space, 0);
    space->run.pages = 0;
    space->first_missing_group = 0;
}

static bool may_lack_group(const struct link *link, unsigned level, uint64_t unused)
{
    (void)unused;
    if (level == 0)
        return link_is_empty(link);
    return link->ref.summary[BITMAP_GROUPS] < level_span(level);
}

static int grow(struct space *space)
{
    struct bitmap *bitmap = &space->bitmap;
    struct tree_search search = {.wanted = may_lack_group,
                                 .leaf = space->first_missing_group,
                                 .end = group_count(&bitmap->geometry)};
    const int found = bitmap_seek(bitmap, &search);
    if (found < 0)
        return found;
    space->first_missing_group = min_u64(search.leaf, search.end);
    if (!found)
        return -ENOSPC;
    uint8_t *leaf;
    const int error = bitmap_edit(bitmap, search.leaf, &leaf);
    space->host_is_full = error != 0;
    if (error)
        return error == -EDQUOT || error == -EFBIG ? -ENOSPC : error;
    search_again_from(space, group_start(&bitmap->geometry, search.leaf));
    return 0;
}

int space_provide(struct space *space, uint64_t pages)
{
    int error = 0;
    while (!error && space_available(space) < pages)
        error = grow(space);
    return error;
}

/* Pages freed since the last checkpoint are fenced, so a summary from then is an upper bound. */
static bool may_hold_run(const struct link *link, unsigned level, uint64_t pages)
{
    if (link->dirty && (level > 0 || ref_is_null(&link->ref)))
        return true;
    return link->ref.summary[BITMAP_LONGEST_RUN] >= pages;
}

static bool find_run_in_group(struct space *space, const struct tree_search *search, uint64_t from)
{
    const struct geometry *geometry = &space->bitmap.geometry;
    const struct fence *fence = fence_find(&space->fences, search->leaf);
    const uint64_t start = group_start(geometry, search->leaf);
    unsigned first = (unsigned)max_u64(group_header_pages(search->leaf), excess(from, start));
    while (first < geometry->group_pages) {
        unsigned end = first;
        while (end < geometry->group_pages && !search->page[end] && !fence_blocks(fence, end))
            end++;
        if (end - first >= search->argument) {
            space->run = (struct extent){start + first, end - first};
            return true;
        }
        first = end + 1;
    }
    return false;
}

/* The lowest run is taken first: it is the likeliest to be in the host's page cache still. */
static bool find_run(struct space *space, enum run_grade grade)
{
    const struct geometry *geometry = &space->bitmap.geometry;
    const uint64_t pages[RUN_GRADES] = {geometry->group_pages / 16,
                                        max_u64(geometry->group_pages / 256, 2), 1};
    struct tree_search search = {.wanted = may_hold_run,
                                 .argument = pages[grade],
                                 .leaf = group_of(geometry, space->searched[grade]),
                                 .end = space->bitmap.groups_reached};
    for (; bitmap_seek(&space->bitmap, &search) > 0; search.leaf++) {
        if (find_run_in_group(space, &search, space->searched[grade])) {
            space->searched[grade] = space->run.page;
            return true;
        }
    }
    space->searched[grade] = group_start(geometry, search.end);
    return false;
}

/* Long runs keep writes sequential, but the file does not grow for them while it is half empty. */
static bool open_run(struct space *space)
{
    if (find_run(space, RUN_LONG))
        return true;
    if (space_available(space) > space->bitmap.used_pages && find_run(space, RUN_SHORT))
        return true;
    if (!space->host_is_full && grow(space) == 0 && find_run(space, RUN_LONG))
        return true;
    return find_run(space, RUN_SHORT) || find_run(space, RUN_ANY);
}

int space_reserve(struct space *space, uint32_t pages, struct extent *extent)
{
    if (space->run.pages == 0 && !open_run(space))
        return -ENOSPC;
    const struct geometry *geometry = &space->bitmap.geometry;
    const uint64_t group = group_of(geometry, space->run.page);
    *extent = (struct extent){space->run.page, (uint32_t)min_u64(pages, space->run.pages)};
    const int error = fence_raise(&space->fences, FENCE_RESERVED, group,
                                  extent->page - group_start(geometry, group), extent->pages);
    if (error)
        return error;
    space->run.page += extent->pages;
    space->run.pages -= extent->pages;
    return 0;
}

void space_unreserve(struct space *space, struct extent extent, bool used)
{
    const struct geometry *geometry = &space->bitmap.geometry;
    const uint64_t group = group_of(geometry, extent.page);
    fence_lower(&space->fences, FENCE_RESERVED, group, extent.page - group_start(geometry, group),
                extent.pages);
    if (!used)
        search_again_from(space, extent.page);
}

static int change_page(struct space *space, uint8_t *leaf, uint64_t group, unsigned index,
                       uint8_t value)
{
    struct bitmap *bitmap = &space->bitmap;
    if (leaf[index] && !value) {
        const int error =
            fence_raise(&space->fences, fence_freed_in(space->generation), group, index, 1);
        if (error)
            return error;
        bitmap->free_pages++;
        bitmap->used_pages = excess(bitmap->used_pages, 1);
    } else if (!leaf[index] && value) {
        bitmap->free_pages = excess(bitmap->free_pages, 1);
        bitmap->used_pages++;
    }
    leaf[index] = value;
    return 0;
}

static int change_sectors(struct space *space, uint64_t sector, uint64_t sectors, bool used)
{
    const struct geometry *geometry = &space->bitmap.geometry;
    const uint64_t first = sector / PAGE_SECTORS;
    const uint64_t last = (sector + sectors - 1) / PAGE_SECTORS;
    const uint64_t group = group_of(geometry, first);
    const uint64_t start = group_start(geometry, group);
    if (!page_is_usable(geometry, first) || last >= start + geometry->group_pages)
        return -EBADMSG;
    for (uint64_t page = first; space->observe && page <= last; page++)
        space->observe(space->observer, page, sector_mask(page, sector, sectors), used);

    uint8_t *leaf;
    int error = bitmap_edit(&space->bitmap, group, &leaf);
    for (uint64_t page = first; !error && page <= last; page++) {
        const unsigned index = page - start;
        const uint8_t mask = sector_mask(page, sector, sectors);
        error = change_page(space, leaf, group, index,
                            used ? leaf[index] | mask : leaf[index] & (uint8_t)~mask);
    }
    return error;
}

int space_mark(struct space *space, uint64_t sector, uint64_t sectors)
{
    return change_sectors(space, sector, sectors, true);
}

void space_free(struct space *space, uint64_t sector, uint64_t sectors)
{
    (void)change_sectors(space, sector, sectors, false);
}

void space_free_node(struct space *space, const struct ref *ref)
{
    for (size_t copy = 0; copy < 2; copy++)
        if (ref->page[copy])
            space_free(space, ref->page[copy] * PAGE_SECTORS, PAGE_SECTORS);
}

int space_take_page(struct space *space, uint64_t *page)
{
    struct extent extent;
    int error = space_reserve(space, 1, &extent);
    if (error)
        return error;
    *page = extent.page;
    error = space_mark(space, extent.page * PAGE_SECTORS, PAGE_SECTORS);
    space_unreserve(space, extent, !error);
    return error;
}

void space_release(struct space *space, uint64_t generation)
{
    fence_lower_all(&space->fences, fence_freed_in(generation));
    search_again_from(space, 0);
    space->host_is_full = false;
}
