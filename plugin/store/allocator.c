/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/allocator.h"

#include <errno.h>

#define GAP_SHARE 8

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

/* A refusal counts for more than the host's own figure, which knows nothing of quotas. */
uint64_t space_obtainable(const struct space *space, uint64_t host_bytes)
{
    const uint64_t group_pages = space->bitmap.geometry.group_pages;
    const uint64_t groups = space->host_is_full ? 0 : host_bytes / PAGE_BYTES / group_pages;
    return min_u64(space_untaken(space), groups * (group_pages - BITMAP_NODE_PAGES));
}

static void search_again_from(struct space *space, uint64_t page)
{
    for (size_t grade = 0; grade < RUN_GRADES; grade++)
        space->searched[grade] = min_u64(space->searched[grade], page);
    space->searched_apart = min_u64(space->searched_apart, page);
    space->searched_far = min_u64(space->searched_far, page);
    space->searched_gaps = min_u64(space->searched_gaps, page);
}

void space_rewind(struct space *space)
{
    space->run.pages = 0;
}

void space_forget_searches(struct space *space)
{
    search_again_from(space, 0);
    space_rewind(space);
    space->first_missing_group = 0;
    space->fresh_from = 0;
}

static bool may_lack_group(const struct link *link, unsigned level, uint64_t unused)
{
    (void)unused;
    if (level == 0)
        return link_is_empty(link);
    return link->ref.summary[BITMAP_GROUPS] < level_span(level);
}

/* Moves `group` up to the first that has no leaf. -ENOSPC if there is none. */
static int find_missing_group(struct space *space, uint64_t *group)
{
    struct tree_search search = {
        .wanted = may_lack_group, .leaf = *group, .end = group_count(&space->bitmap.geometry)};
    const int found = bitmap_seek(&space->bitmap, &search);
    if (found < 0)
        return found;
    *group = min_u64(search.leaf, search.end);
    return found ? 0 : -ENOSPC;
}

static int add_group(struct space *space, uint64_t group)
{
    uint8_t *leaf;
    const int error = bitmap_edit(&space->bitmap, group, &leaf);
    space->host_is_full = io_lacks_room(error) || error == -EFBIG;
    if (error)
        return space->host_is_full ? -ENOSPC : error;
    search_again_from(space, group_start(&space->bitmap.geometry, group));
    return 0;
}

static int grow(struct space *space)
{
    const int error = find_missing_group(space, &space->first_missing_group);
    return error ? error : add_group(space, space->first_missing_group);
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

/* What to look for: the first run from a page on that is long enough, cut off at `most`. */
struct wanted_run {
    uint64_t from, least, most;
};

static bool find_in_group(const struct space *space, const struct tree_search *search,
                          struct wanted_run wanted, struct extent *found)
{
    const struct geometry *geometry = &space->bitmap.geometry;
    const struct fence *fence = fence_find(&space->fences, search->leaf);
    const uint64_t start = group_start(geometry, search->leaf);
    unsigned first =
        (unsigned)max_u64(group_header_pages(search->leaf), excess(wanted.from, start));
    while (first < geometry->group_pages) {
        const unsigned limit = (unsigned)min_u64(geometry->group_pages, first + wanted.most);
        unsigned end = first;
        while (end < limit && !search->page[end] && !fence_blocks(fence, end))
            end++;
        if (end - first >= wanted.least) {
            *found = (struct extent){start + first, end - first};
            return true;
        }
        first = end + 1;
    }
    return false;
}

/* On failure, `found->page` is where the search ended. */
static bool find_free(struct space *space, struct wanted_run wanted, struct extent *found)
{
    const struct geometry *geometry = &space->bitmap.geometry;
    struct tree_search search = {.wanted = may_hold_run,
                                 .argument = wanted.least,
                                 .leaf = group_of(geometry, wanted.from),
                                 .end = space->bitmap.groups_reached};
    for (; bitmap_seek(&space->bitmap, &search) > 0; search.leaf++)
        if (find_in_group(space, &search, wanted, found))
            return true;
    *found = (struct extent){group_start(geometry, search.end), 0};
    return false;
}

static uint64_t long_run_pages(const struct space *space)
{
    return space->bitmap.geometry.group_pages / 16;
}

/* The lowest run is taken first: it is the likeliest to be in the host's page cache still. */
static bool find_run(struct space *space, enum run_grade grade)
{
    const uint32_t group_pages = space->bitmap.geometry.group_pages;
    const uint64_t least[RUN_GRADES] = {long_run_pages(space), max_u64(group_pages / 256, 2), 1};
    const struct wanted_run wanted = {space->searched[grade], least[grade], group_pages};
    const bool found = find_free(space, wanted, &space->run);
    space->searched[grade] = space->run.page;
    return found;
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

static void fence_off(struct space *space, struct extent extent)
{
    const struct geometry *geometry = &space->bitmap.geometry;
    const uint64_t group = group_of(geometry, extent.page);
    fence_raise(&space->fences, FENCE_RESERVED, group, extent.page - group_start(geometry, group),
                extent.pages, space->bitmap.cache->reporter);
}

int space_reserve(struct space *space, uint32_t pages, struct extent *extent)
{
    if (space->run.pages == 0 && !open_run(space))
        return -ENOSPC;
    *extent = (struct extent){space->run.page, (uint32_t)min_u64(pages, space->run.pages)};
    fence_off(space, *extent);
    space->run.page += extent->pages;
    space->run.pages -= extent->pages;
    space->fresh_from = max_u64(space->fresh_from, space->run.page);
    return 0;
}

static bool may_have_gaps(const struct link *link, unsigned level, uint64_t free_pages)
{
    return (link->dirty && level > 0) || link->ref.summary[BITMAP_FREE] >= free_pages;
}

/* Only groups with many gaps count, so that a disk still gets its writes close together. */
static bool find_gap(struct space *space, uint32_t pages, struct extent *gap)
{
    const struct geometry *geometry = &space->bitmap.geometry;
    const struct wanted_run wanted = {space->searched_gaps, 1, pages};
    struct tree_search search = {.wanted = may_have_gaps,
                                 .argument = geometry->group_pages / GAP_SHARE,
                                 .leaf = group_of(geometry, wanted.from),
                                 .end = group_of(geometry, space->run.page)};
    for (; search.leaf < search.end && bitmap_seek(&space->bitmap, &search) > 0; search.leaf++) {
        if (find_in_group(space, &search, wanted, gap)) {
            space->searched_gaps = gap->page + gap->pages;
            return true;
        }
    }
    space->searched_gaps = max_u64(wanted.from, space->run.page);
    return false;
}

int space_reserve_gap(struct space *space, uint32_t pages, struct extent *extent)
{
    if (space->run.pages == 0 && !open_run(space))
        return -ENOSPC;
    if (!find_gap(space, pages, extent))
        return space_reserve(space, pages, extent);
    fence_off(space, *extent);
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

static void change_page(struct space *space, uint8_t *leaf, uint64_t group, unsigned index,
                        uint8_t value)
{
    struct bitmap *bitmap = &space->bitmap;
    if (leaf[index] && !value) {
        fence_raise(&space->fences, fence_freed_in(space->generation), group, index, 1,
                    bitmap->cache->reporter);
        bitmap->free_pages++;
        bitmap->used_pages = excess(bitmap->used_pages, 1);
    } else if (!leaf[index] && value) {
        bitmap->free_pages = excess(bitmap->free_pages, 1);
        bitmap->used_pages++;
    }
    leaf[index] = value;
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
    const int error = bitmap_edit(&space->bitmap, group, &leaf);
    for (uint64_t page = first; !error && page <= last; page++) {
        const unsigned index = page - start;
        const uint8_t mask = sector_mask(page, sector, sectors);
        change_page(space, leaf, group, index,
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

static int take_next_page(struct space *space, uint64_t *page)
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

bool space_take(struct space *space, struct extent extent, bool may_grow)
{
    struct bitmap *bitmap = &space->bitmap;
    const struct wanted_run wanted = {extent.page, extent.pages, extent.pages};
    struct tree_search group = {.leaf = group_of(&bitmap->geometry, extent.page)};
    struct extent found;
    if (tree_leaf(bitmap->cache, &bitmap->tree, group.leaf, NULL, &group.page) != 0)
        return false;
    if (group.page ? !find_in_group(space, &group, wanted, &found) || found.page != extent.page
                   : !may_grow || space->host_is_full || add_group(space, group.leaf) != 0)
        return false;
    space_rewind(space); /* the run may hold these pages */
    return space_mark(space, extent.page * PAGE_SECTORS, extent.pages * PAGE_SECTORS) == 0;
}

uint64_t space_fraction(const struct space *space, unsigned twelfths)
{
    const struct bitmap *bitmap = &space->bitmap;
    return group_start(&bitmap->geometry, 0) +
           bitmap->groups_reached * bitmap->geometry.group_pages * twelfths / 12;
}

/* The first free page from `searched` on that is outside the run and not near its next page. */
static bool find_page_outside_run(struct space *space, uint64_t *searched, uint64_t *page)
{
    const struct extent run = space->run;
    const uint64_t distance = long_run_pages(space);
    const uint64_t beyond = run.page + max_u64(run.pages, distance);
    struct extent free;
    bool found = find_free(space, (struct wanted_run){*searched, 1, 1}, &free);
    if (found && free.page + distance > run.page && free.page < beyond)
        found = find_free(space, (struct wanted_run){beyond, 1, 1}, &free);
    *page = *searched = free.page;
    return found;
}

static bool take_end_of_run(struct space *space, uint64_t lowest, uint64_t *page)
{
    struct extent *run = &space->run;
    if (run->pages <= long_run_pages(space) || run->page + run->pages <= lowest)
        return false;
    *page = run->page + --run->pages;
    return true;
}

static bool find_far_page(struct space *space, uint64_t *page)
{
    const uint64_t line = space_far_line(space);
    uint64_t group = group_of(&space->bitmap.geometry, line - 1) + 1;
    space->searched_far = max_u64(space->searched_far, line);
    if (find_page_outside_run(space, &space->searched_far, page) ||
        take_end_of_run(space, line, page))
        return true;
    return !space->host_is_full && find_missing_group(space, &group) == 0 &&
           add_group(space, group) == 0 && find_page_outside_run(space, &space->searched_far, page);
}

static bool find_page_apart(struct space *space, uint64_t *page)
{
    return find_far_page(space, page) ||
           find_page_outside_run(space, &space->searched_apart, page) ||
           take_end_of_run(space, 0, page);
}

/* Damage comes in stretches, and should not take both copies. A full volume has no choice. */
int space_place_node(struct space *space, unsigned copy, uint64_t *page)
{
    if (copy > 0 && (space->run.pages > 0 || open_run(space)) && find_page_apart(space, page))
        return space_mark(space, *page * PAGE_SECTORS, PAGE_SECTORS);
    return take_next_page(space, page);
}

void space_release(struct space *space, uint64_t generation)
{
    fence_lower_all(&space->fences, fence_freed_in(generation));
    search_again_from(space, 0);
    space->host_is_full = false;
}
