/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The allocator. Pages are reserved in memory, marked in the bitmap once their contents are
 * written and referred to, and, when freed, kept back until their generation is durable.
 */
#ifndef REDOUBT_STORE_ALLOCATOR_H
#define REDOUBT_STORE_ALLOCATOR_H

#include "store/bitmap.h"
#include "store/held_pages.h"

#define RUN_GRADES 3

/* Whole pages in one group. */
struct extent {
    uint64_t page;
    uint32_t pages;
};

struct allocator {
    struct bitmap bitmap;
    struct held_pages held;
    uint64_t generation; /* the open one */

    struct extent run;             /* being handed out */
    uint64_t searched[RUN_GRADES]; /* no run of that grade starts before this page */
    uint64_t searched_apart;       /* the same for second copies, as far as is known */
    uint64_t searched_far;         /* and for those beyond the far line */
    uint64_t searched_gaps;        /* and for gaps */
    uint64_t fresh_from;           /* no run has reached this page since the volume was opened */
    uint64_t first_missing_group;  /* every group before it has a leaf */
    bool host_is_full;

    /* Told of each sector that is marked or freed, while the bitmap is audited. */
    void (*observe)(void *context, uint64_t page, uint8_t mask, bool used);
    void *observer;
};

void allocator_destroy(struct allocator *allocator);

/* Pages that can be handed out without asking the host for more. */
uint64_t allocator_available(const struct allocator *allocator);
uint64_t allocator_awaiting_reuse(const struct allocator *allocator);
/* Pages of the capacity that have not been taken from the host. */
uint64_t allocator_untaken(const struct allocator *allocator);
/* Those of them that a host with so much room would give. */
uint64_t allocator_obtainable(const struct allocator *allocator, uint64_t host_bytes);

/* Takes groups from the host until that many pages are available. */
int allocator_provide(struct allocator *allocator, uint64_t pages);

/* Reserves one to `pages` pages. */
int allocator_reserve(struct allocator *allocator, uint32_t pages, struct extent *extent);
/* The same, but among pages in use where it can, which leaves long runs to those who need them. */
int allocator_reserve_gap(struct allocator *allocator, uint32_t pages, struct extent *extent);
/* Ends a reservation, after what was written there has been marked, or was not `used`. */
void allocator_unreserve(struct allocator *allocator, struct extent extent, bool used);

/* Gives up the present run, so that the next reservation starts at the lowest one again. */
void allocator_rewind(struct allocator *allocator);

int allocator_mark(struct allocator *allocator, uint64_t sector, uint64_t sectors);
/* Cannot fail: what it is unable to free stays marked, for scrub to reclaim. */
void allocator_free(struct allocator *allocator, uint64_t sector, uint64_t sectors);
void allocator_free_node(struct allocator *allocator, const struct ref *ref);

/* False also where the bitmap cannot be read. */
bool allocator_page_is_free(struct allocator *allocator, uint64_t page);

/* Marks exactly these pages, if all are free. With `may_grow`, takes their group from the host. */
bool allocator_take(struct allocator *allocator, struct extent extent, bool may_grow);

/* The page that lies so many twelfths of the way through the groups that were ever taken. */
uint64_t allocator_fraction(const struct allocator *allocator, unsigned twelfths);

/* What is to outlast an overwritten start goes beyond this page. */
static inline uint64_t allocator_far_line(const struct allocator *allocator)
{
    return allocator_fraction(allocator, 9);
}

/* Finds and marks a page for one copy of a node. Second copies go far from the first and the start.
 */
int allocator_place_node(struct allocator *allocator, unsigned copy, uint64_t *page);

/* Lets what was freed in a generation be used again. */
void allocator_release(struct allocator *allocator, uint64_t generation);

/* To be called when the bitmap has changed behind the allocator's back. */
void allocator_forget_searches(struct allocator *allocator);

#endif
