/* SPDX-License-Identifier: BSD-3-Clause */
/* Where things are in the backing store: two superblocks, the journal, then groups of pages. */
#ifndef REDOUBT_STORE_GEOMETRY_H
#define REDOUBT_STORE_GEOMETRY_H

#include "store/bytes.h"
#include "store/limits.h"

#define SUPERBLOCK_SPACING ((uint64_t)4 << 20)
#define JOURNAL_OFFSET ((uint64_t)6 << 20)
#define JOURNAL_PAGES_MIN 4U
#define JOURNAL_PAGES_MAX 8192U
#define GROUP_PAGES_MIN 64U
#define GROUP_PAGES_MAX 4096U

#define NODE_CHILDREN 32U
#define NODE_CHILD_BITS 5U
#define BITMAP_HEIGHT 6U
#define BITMAP_NODE_PAGES 4U /* two slots to alternate between, each with two copies */

struct geometry {
    uint64_t capacity;
    uint32_t journal_pages;
    uint32_t group_pages;
};

/* How many leaves are below a node, in any tree. */
static inline uint64_t level_span(unsigned level)
{
    return (uint64_t)1 << (NODE_CHILD_BITS * level);
}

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
