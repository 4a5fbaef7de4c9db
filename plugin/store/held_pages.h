/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Pages that the bitmap calls free but that must not be handed out: those reserved for a write in
 * flight, and those freed in a generation that is not yet durable. Kept in memory only.
 */
#ifndef REDOUBT_STORE_HELD_PAGES_H
#define REDOUBT_STORE_HELD_PAGES_H

#include "store/geometry.h"
#include "store/reporter.h"

#include <sys/queue.h>

/* At most two generations hold freed pages, the open one and the one being checkpointed. */
enum fence_reason {
    FENCE_FREED_EVEN,
    FENCE_FREED_ODD,
    FENCE_RESERVED,
    FENCE_REASONS,
};

#define FENCE_BUCKETS 1024
#define FENCE_WORDS (GROUP_PAGES_MAX / 64)

struct fence {
    SLIST_ENTRY(fence) link;
    uint64_t group;
    uint32_t pages[FENCE_REASONS];
    uint64_t bits[FENCE_REASONS][FENCE_WORDS];
};

struct fences {
    SLIST_HEAD(, fence) buckets[FENCE_BUCKETS];
    uint64_t pages[FENCE_REASONS];
};

static inline enum fence_reason fence_freed_in(uint64_t generation)
{
    return generation % 2 ? FENCE_FREED_ODD : FENCE_FREED_EVEN;
}

struct fence *fence_find(const struct fences *fences, uint64_t group);

/* `fence` may be NULL. Pages are counted from the start of their group. */
static inline bool fence_blocks(const struct fence *fence, unsigned page)
{
    const unsigned word = page / 64;
    return fence && ((fence->bits[FENCE_FREED_EVEN][word] | fence->bits[FENCE_FREED_ODD][word] |
                      fence->bits[FENCE_RESERVED][word]) >>
                     (page % 64)) &
                        1;
}

void fence_raise(struct fences *fences, enum fence_reason reason, uint64_t group, unsigned page,
                 unsigned count, struct reporter *reporter);
void fence_lower(struct fences *fences, enum fence_reason reason, uint64_t group, unsigned page,
                 unsigned count);
void fence_lower_all(struct fences *fences, enum fence_reason reason);

#endif
