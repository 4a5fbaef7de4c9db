/* SPDX-License-Identifier: BSD-3-Clause */
/* Where things are in the backing store: two superblocks, the journal, then groups of pages. */
#ifndef REDOUBT_STORE_GEOMETRY_H
#define REDOUBT_STORE_GEOMETRY_H

#include "common/bytes.h"
#include "store/api/limits.h"

#define SUPERBLOCK_SPACING ((uint64_t)4 << 20)
#define JOURNAL_OFFSET ((uint64_t)6 << 20)
#define JOURNAL_PAGES_MIN 4U
#define JOURNAL_PAGES_MAX 8192U
#define GROUP_PAGES_MIN 64U
#define GROUP_PAGES_MAX 4096U

#define BITMAP_HEIGHT 6U
#define BITMAP_NODE_PAGES 4U /* two slots to alternate between, each with two copies */

struct geometry {
    uint64_t capacity;
    uint32_t journal_pages;
    uint32_t group_pages;
};

static inline uint64_t group_start(const struct geometry *geometry, uint64_t group)
{
    return JOURNAL_OFFSET / PAGE_BYTES + geometry->journal_pages + group * geometry->group_pages;
}

static inline uint64_t group_of(const struct geometry *geometry, uint64_t page)
{
    return excess(page, group_start(geometry, 0)) / geometry->group_pages;
}

static inline uint64_t group_count(const struct geometry *geometry)
{
    return group_of(geometry, geometry->capacity / PAGE_BYTES);
}

/* A group starts with the slots of each bitmap node whose range starts there. */
static inline unsigned group_header_pages(uint64_t group)
{
    unsigned nodes = 1;
    while (nodes <= BITMAP_HEIGHT && group % level_span(nodes) == 0)
        nodes++;
    return nodes * BITMAP_NODE_PAGES;
}

/* Whether blocks and nodes may be stored there. */
static inline bool page_is_usable(const struct geometry *geometry, uint64_t page)
{
    const uint64_t group = group_of(geometry, page);
    return group < group_count(geometry) &&
           page >= group_start(geometry, group) + group_header_pages(group);
}

/*
 * The far area is two sets of the bitmap's first upper nodes, and then a copy of the superblock. It
 * is named by the page of that copy, which must be one of few, so that it can be searched for: the
 * page after it has a number of at most six significant bits.
 */
#define FAR_AREA_PAGES (2 * BITMAP_HEIGHT + 1)

static inline uint64_t far_step(uint64_t page)
{
    return (uint64_t)1 << excess(64U - (unsigned)__builtin_clzll(page | 1), 6);
}

static inline uint64_t far_page_after(uint64_t page)
{
    return (page + 1) | (far_step(page + 1) - 1);
}

/* 0 if there is none. */
static inline uint64_t far_page_before(uint64_t page)
{
    const uint64_t end = page - page % far_step(page);
    return end > JOURNAL_OFFSET / PAGE_BYTES ? end - 1 : 0;
}

static inline uint64_t far_area_start(uint64_t far_page)
{
    return far_page + 1 - FAR_AREA_PAGES;
}

static inline bool far_area_fits(const struct geometry *geometry, uint64_t far_page)
{
    const uint64_t first = far_area_start(far_page);
    return page_is_usable(geometry, far_page) && page_is_usable(geometry, first) &&
           group_of(geometry, first) == group_of(geometry, far_page) &&
           far_page_before(far_page + 1) == far_page;
}

static inline bool geometry_is_valid(const struct geometry *geometry)
{
    const uint32_t pages = geometry->group_pages;
    return geometry->journal_pages >= JOURNAL_PAGES_MIN &&
           geometry->journal_pages <= JOURNAL_PAGES_MAX && pages >= GROUP_PAGES_MIN &&
           pages <= GROUP_PAGES_MAX && (pages & (pages - 1)) == 0 &&
           geometry->capacity <= VOLUME_CAPACITY_MAX && group_count(geometry) > 0 &&
           group_count(geometry) <= level_span(BITMAP_HEIGHT);
}

#endif
