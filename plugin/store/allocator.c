/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/allocator.h"

#include <errno.h>

#define GAP_SHARE 8

enum run_grade {
    RUN_LONG,
    RUN_SHORT,
    RUN_ANY,
};

void allocator_destroy(struct allocator *allocator)
{
    for (enum held_reason reason = 0; reason < HELD_REASONS; reason++)
        held_clear(&allocator->held, reason);
    if (allocator->bitmap.cache)
        tree_abandon(allocator->bitmap.cache, &allocator->bitmap.tree);
}

uint64_t allocator_awaiting_reuse(const struct allocator *allocator)
{
    return allocator->held.pages[HELD_FREED_EVEN] + allocator->held.pages[HELD_FREED_ODD];
}

uint64_t allocator_available(const struct allocator *allocator)
{
    return excess(allocator->bitmap.free_pages,
                  allocator_awaiting_reuse(allocator) + allocator->held.pages[HELD_RESERVED]);
}

uint64_t allocator_untaken(const struct allocator *allocator)
{
    const struct geometry *geometry = &allocator->bitmap.geometry;
    return excess(group_count(geometry), allocator->bitmap.groups) *
           (geometry->group_pages - BITMAP_NODE_PAGES);
}

/* A refusal counts for more than the host's own figure, which knows nothing of quotas. */
uint64_t allocator_obtainable(const struct allocator *allocator, uint64_t host_bytes)
{
    const uint64_t group_pages = allocator->bitmap.geometry.group_pages;
    const uint64_t groups = allocator->host_is_full ? 0 : host_bytes / PAGE_BYTES / group_pages;
    return min_u64(allocator_untaken(allocator), groups * (group_pages - BITMAP_NODE_PAGES));
}

static void search_again_from(struct allocator *allocator, uint64_t page)
{
    for (size_t grade = 0; grade < RUN_GRADES; grade++)
        allocator->searched[grade] = min_u64(allocator->searched[grade], page);
    allocator->searched_apart = min_u64(allocator->searched_apart, page);
    allocator->searched_far = min_u64(allocator->searched_far, page);
    allocator->searched_gaps = min_u64(allocator->searched_gaps, page);
}

void allocator_rewind(struct allocator *allocator)
{
    allocator->run.pages = 0;
}

void allocator_forget_searches(struct allocator *allocator)
{
    search_again_from(allocator, 0);
    allocator_rewind(allocator);
    allocator->first_missing_group = 0;
    allocator->fresh_from = 0;
}

static bool may_lack_group(const struct link *link, unsigned level, uint64_t unused)
{
    (void)unused;
    if (level == 0)
        return link_is_empty(link);
    return link->ref.summary[BITMAP_GROUPS] < level_span(level);
}

/* Moves `group` up to the first that has no leaf. -ENOSPC if there is none. */
static int find_missing_group(struct allocator *allocator, uint64_t *group)
{
    struct tree_search search = {
        .wanted = may_lack_group, .leaf = *group, .end = group_count(&allocator->bitmap.geometry)};
    const int found = bitmap_seek(&allocator->bitmap, &search);
    if (found < 0)
        return found;
    *group = min_u64(search.leaf, search.end);
    return found ? 0 : -ENOSPC;
}

static int add_group(struct allocator *allocator, uint64_t group)
{
    uint8_t *leaf;
    const int error = bitmap_edit(&allocator->bitmap, group, &leaf);
    allocator->host_is_full = io_lacks_room(error) || error == -EFBIG;
    if (error)
        return allocator->host_is_full ? -ENOSPC : error;
    search_again_from(allocator, group_start(&allocator->bitmap.geometry, group));
    return 0;
}

static int grow(struct allocator *allocator)
{
    const int error = find_missing_group(allocator, &allocator->first_missing_group);
    return error ? error : add_group(allocator, allocator->first_missing_group);
}

int allocator_provide(struct allocator *allocator, uint64_t pages)
{
    int error = 0;
    while (!error && allocator_available(allocator) < pages)
        error = grow(allocator);
    return error;
}

/* Pages freed since the last checkpoint are held back, so a summary from then is an upper bound. */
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

static bool find_in_group(const struct allocator *allocator, const struct tree_search *search,
                          struct wanted_run wanted, struct extent *found)
{
    const struct geometry *geometry = &allocator->bitmap.geometry;
    const struct held_group *held_group = held_find(&allocator->held, search->leaf);
    const uint64_t start = group_start(geometry, search->leaf);
    unsigned first =
        (unsigned)max_u64(group_header_pages(search->leaf), excess(wanted.from, start));
    while (first < geometry->group_pages) {
        const unsigned limit = (unsigned)min_u64(geometry->group_pages, first + wanted.most);
        unsigned end = first;
        while (end < limit && !search->page[end] && !held_has(held_group, end))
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
static bool find_free(struct allocator *allocator, struct wanted_run wanted, struct extent *found)
{
    const struct geometry *geometry = &allocator->bitmap.geometry;
    struct tree_search search = {.wanted = may_hold_run,
                                 .argument = wanted.least,
                                 .leaf = group_of(geometry, wanted.from),
                                 .end = allocator->bitmap.groups_reached};
    for (; bitmap_seek(&allocator->bitmap, &search) > 0; search.leaf++)
        if (find_in_group(allocator, &search, wanted, found))
            return true;
    *found = (struct extent){group_start(geometry, search.end), 0};
    return false;
}

static uint64_t long_run_pages(const struct allocator *allocator)
{
    return allocator->bitmap.geometry.group_pages / 16;
}

/* The lowest run is taken first: it is the likeliest to be in the host's page cache still. */
static bool find_run(struct allocator *allocator, enum run_grade grade)
{
    const uint32_t group_pages = allocator->bitmap.geometry.group_pages;
    const uint64_t least[RUN_GRADES] = {long_run_pages(allocator), max_u64(group_pages / 256, 2),
                                        1};
    const struct wanted_run wanted = {allocator->searched[grade], least[grade], group_pages};
    const bool found = find_free(allocator, wanted, &allocator->run);
    allocator->searched[grade] = allocator->run.page;
    return found;
}

/* Long runs keep writes sequential, but the file does not grow for them while it is half empty. */
static bool open_run(struct allocator *allocator)
{
    if (find_run(allocator, RUN_LONG))
        return true;
    if (allocator_available(allocator) > allocator->bitmap.used_pages &&
        find_run(allocator, RUN_SHORT))
        return true;
    if (!allocator->host_is_full && grow(allocator) == 0 && find_run(allocator, RUN_LONG))
        return true;
    return find_run(allocator, RUN_SHORT) || find_run(allocator, RUN_ANY);
}

static void hold_extent(struct allocator *allocator, struct extent extent)
{
    const struct geometry *geometry = &allocator->bitmap.geometry;
    const uint64_t group = group_of(geometry, extent.page);
    held_add(&allocator->held, HELD_RESERVED, group, extent.page - group_start(geometry, group),
             extent.pages, allocator->bitmap.cache->reporter);
}

int allocator_reserve(struct allocator *allocator, uint32_t pages, struct extent *extent)
{
    if (allocator->run.pages == 0 && !open_run(allocator))
        return -ENOSPC;
    *extent = (struct extent){allocator->run.page, (uint32_t)min_u64(pages, allocator->run.pages)};
    hold_extent(allocator, *extent);
    allocator->run.page += extent->pages;
    allocator->run.pages -= extent->pages;
    allocator->fresh_from = max_u64(allocator->fresh_from, allocator->run.page);
    return 0;
}

static bool may_have_gaps(const struct link *link, unsigned level, uint64_t free_pages)
{
    return (link->dirty && level > 0) || link->ref.summary[BITMAP_FREE] >= free_pages;
}

/* Only groups with many gaps count, so that a disk still gets its writes close together. */
static bool find_gap(struct allocator *allocator, uint32_t pages, struct extent *gap)
{
    const struct geometry *geometry = &allocator->bitmap.geometry;
    const struct wanted_run wanted = {allocator->searched_gaps, 1, pages};
    struct tree_search search = {.wanted = may_have_gaps,
                                 .argument = geometry->group_pages / GAP_SHARE,
                                 .leaf = group_of(geometry, wanted.from),
                                 .end = group_of(geometry, allocator->run.page)};
    for (; search.leaf < search.end && bitmap_seek(&allocator->bitmap, &search) > 0;
         search.leaf++) {
        if (find_in_group(allocator, &search, wanted, gap)) {
            allocator->searched_gaps = gap->page + gap->pages;
            return true;
        }
    }
    allocator->searched_gaps = max_u64(wanted.from, allocator->run.page);
    return false;
}

int allocator_reserve_gap(struct allocator *allocator, uint32_t pages, struct extent *extent)
{
    if (allocator->run.pages == 0 && !open_run(allocator))
        return -ENOSPC;
    if (!find_gap(allocator, pages, extent))
        return allocator_reserve(allocator, pages, extent);
    hold_extent(allocator, *extent);
    return 0;
}

void allocator_unreserve(struct allocator *allocator, struct extent extent, bool used)
{
    const struct geometry *geometry = &allocator->bitmap.geometry;
    const uint64_t group = group_of(geometry, extent.page);
    held_remove(&allocator->held, HELD_RESERVED, group, extent.page - group_start(geometry, group),
                extent.pages);
    if (!used)
        search_again_from(allocator, extent.page);
}

static void change_page(struct allocator *allocator, uint8_t *leaf, uint64_t group, unsigned index,
                        uint8_t value)
{
    struct bitmap *bitmap = &allocator->bitmap;
    if (leaf[index] && !value) {
        held_add(&allocator->held, held_freed_in(allocator->generation), group, index, 1,
                 bitmap->cache->reporter);
        bitmap->free_pages++;
        bitmap->used_pages = excess(bitmap->used_pages, 1);
    } else if (!leaf[index] && value) {
        bitmap->free_pages = excess(bitmap->free_pages, 1);
        bitmap->used_pages++;
    }
    leaf[index] = value;
}

static int change_sectors(struct allocator *allocator, uint64_t sector, uint64_t sectors, bool used)
{
    const struct geometry *geometry = &allocator->bitmap.geometry;
    const uint64_t first = sector / PAGE_SECTORS;
    const uint64_t last = (sector + sectors - 1) / PAGE_SECTORS;
    const uint64_t group = group_of(geometry, first);
    const uint64_t start = group_start(geometry, group);
    if (!page_is_usable(geometry, first) || last >= start + geometry->group_pages)
        return -EBADMSG;
    for (uint64_t page = first; allocator->observe && page <= last; page++)
        allocator->observe(allocator->observer, page, sector_mask(page, sector, sectors), used);

    uint8_t *leaf;
    const int error = bitmap_edit(&allocator->bitmap, group, &leaf);
    for (uint64_t page = first; !error && page <= last; page++) {
        const unsigned index = page - start;
        const uint8_t mask = sector_mask(page, sector, sectors);
        change_page(allocator, leaf, group, index,
                    used ? leaf[index] | mask : leaf[index] & (uint8_t)~mask);
    }
    return error;
}

int allocator_mark(struct allocator *allocator, uint64_t sector, uint64_t sectors)
{
    return change_sectors(allocator, sector, sectors, true);
}

void allocator_free(struct allocator *allocator, uint64_t sector, uint64_t sectors)
{
    (void)change_sectors(allocator, sector, sectors, false);
}

void allocator_free_node(struct allocator *allocator, const struct ref *ref)
{
    for (size_t copy = 0; copy < 2; copy++)
        if (ref->page[copy])
            allocator_free(allocator, ref->page[copy] * PAGE_SECTORS, PAGE_SECTORS);
}

static int take_next_page(struct allocator *allocator, uint64_t *page)
{
    struct extent extent;
    int error = allocator_reserve(allocator, 1, &extent);
    if (error)
        return error;
    *page = extent.page;
    error = allocator_mark(allocator, extent.page * PAGE_SECTORS, PAGE_SECTORS);
    allocator_unreserve(allocator, extent, !error);
    return error;
}

/* Leaves the extent's group in `group`, without a page if the host has not given it. */
static bool is_free(struct allocator *allocator, struct extent extent, struct tree_search *group)
{
    struct bitmap *bitmap = &allocator->bitmap;
    const struct wanted_run wanted = {extent.page, extent.pages, extent.pages};
    struct extent found;
    *group = (struct tree_search){.leaf = group_of(&bitmap->geometry, extent.page)};
    if (tree_leaf(bitmap->cache, &bitmap->tree, group->leaf, NULL, &group->page) != 0)
        return false;
    return !group->page ||
           (find_in_group(allocator, group, wanted, &found) && found.page == extent.page);
}

bool allocator_page_is_free(struct allocator *allocator, uint64_t page)
{
    struct tree_search group;
    return is_free(allocator, (struct extent){page, 1}, &group);
}

bool allocator_take(struct allocator *allocator, struct extent extent, bool may_grow)
{
    struct tree_search group;
    if (!is_free(allocator, extent, &group))
        return false;
    if (!group.page &&
        (!may_grow || allocator->host_is_full || add_group(allocator, group.leaf) != 0))
        return false;
    allocator_rewind(allocator); /* the run may hold these pages */
    return allocator_mark(allocator, extent.page * PAGE_SECTORS, extent.pages * PAGE_SECTORS) == 0;
}

uint64_t allocator_fraction(const struct allocator *allocator, unsigned twelfths)
{
    const struct bitmap *bitmap = &allocator->bitmap;
    return group_start(&bitmap->geometry, 0) +
           bitmap->groups_reached * bitmap->geometry.group_pages * twelfths / 12;
}

/* The first free page from `searched` on that is outside the run and not near its next page. */
static bool find_page_outside_run(struct allocator *allocator, uint64_t *searched, uint64_t *page)
{
    const struct extent run = allocator->run;
    const uint64_t distance = long_run_pages(allocator);
    const uint64_t beyond = run.page + max_u64(run.pages, distance);
    struct extent free;
    bool found = find_free(allocator, (struct wanted_run){*searched, 1, 1}, &free);
    if (found && free.page + distance > run.page && free.page < beyond)
        found = find_free(allocator, (struct wanted_run){beyond, 1, 1}, &free);
    *page = *searched = free.page;
    return found;
}

static bool take_end_of_run(struct allocator *allocator, uint64_t lowest, uint64_t *page)
{
    struct extent *run = &allocator->run;
    if (run->pages <= long_run_pages(allocator) || run->page + run->pages <= lowest)
        return false;
    *page = run->page + --run->pages;
    return true;
}

static bool find_far_page(struct allocator *allocator, uint64_t *page)
{
    const uint64_t line = allocator_far_line(allocator);
    uint64_t group = group_of(&allocator->bitmap.geometry, line - 1) + 1;
    allocator->searched_far = max_u64(allocator->searched_far, line);
    if (find_page_outside_run(allocator, &allocator->searched_far, page) ||
        take_end_of_run(allocator, line, page))
        return true;
    return !allocator->host_is_full && find_missing_group(allocator, &group) == 0 &&
           add_group(allocator, group) == 0 &&
           find_page_outside_run(allocator, &allocator->searched_far, page);
}

static bool find_page_apart(struct allocator *allocator, uint64_t *page)
{
    return find_far_page(allocator, page) ||
           find_page_outside_run(allocator, &allocator->searched_apart, page) ||
           take_end_of_run(allocator, 0, page);
}

/* Damage comes in stretches, and should not take both copies. A full volume has no choice. */
int allocator_place_node(struct allocator *allocator, unsigned copy, uint64_t *page)
{
    if (copy > 0 && (allocator->run.pages > 0 || open_run(allocator)) &&
        find_page_apart(allocator, page))
        return allocator_mark(allocator, *page * PAGE_SECTORS, PAGE_SECTORS);
    return take_next_page(allocator, page);
}

void allocator_release(struct allocator *allocator, uint64_t generation)
{
    held_clear(&allocator->held, held_freed_in(generation));
    search_again_from(allocator, 0);
    allocator->host_is_full = false;
}
