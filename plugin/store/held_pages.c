/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/held_pages.h"

#include "store/memory.h"

_Static_assert(sizeof(struct fence) <= MEMORY_BLOCK_BYTES, "a fence must fit the reserve");

struct fence *fence_find(const struct fences *fences, uint64_t group)
{
    struct fence *fence = SLIST_FIRST(&fences->buckets[group % FENCE_BUCKETS]);
    while (fence && fence->group != group)
        fence = SLIST_NEXT(fence, link);
    return fence;
}

static void set_bits(struct fences *fences, struct fence *fence, enum fence_reason reason,
                     unsigned first, unsigned count, bool raised)
{
    fences->pages[reason] -= fence->pages[reason];
    for (unsigned page = first; page < first + count; page++) {
        uint64_t *word = &fence->bits[reason][page / 64];
        const uint64_t bit = (uint64_t)1 << (page % 64);
        if (((*word & bit) != 0) != raised) {
            *word ^= bit;
            fence->pages[reason] += raised ? 1 : -1;
        }
    }
    fences->pages[reason] += fence->pages[reason];
}

void fence_raise(struct fences *fences, enum fence_reason reason, uint64_t group, unsigned page,
                 unsigned count, struct reporter *reporter)
{
    struct fence *fence = fence_find(fences, group);
    if (!fence) {
        fence = memory_take(sizeof *fence, reporter);
        *fence = (struct fence){.group = group};
        SLIST_INSERT_HEAD(&fences->buckets[group % FENCE_BUCKETS], fence, link);
    }
    set_bits(fences, fence, reason, page, count, true);
}

/* An emptied fence stays until the next checkpoint: the next write is likely to want it again. */
void fence_lower(struct fences *fences, enum fence_reason reason, uint64_t group, unsigned page,
                 unsigned count)
{
    struct fence *fence = fence_find(fences, group);
    if (fence)
        set_bits(fences, fence, reason, page, count, false);
}

void fence_lower_all(struct fences *fences, enum fence_reason reason)
{
    for (size_t bucket = 0; bucket < FENCE_BUCKETS; bucket++) {
        struct fence **at = &SLIST_FIRST(&fences->buckets[bucket]);
        while (*at) {
            struct fence *fence = *at;
            memset(fence->bits[reason], 0, sizeof fence->bits[reason]);
            fence->pages[reason] = 0;
            if (all_zero(fence->pages, sizeof fence->pages)) {
                *at = SLIST_NEXT(fence, link);
                memory_give(fence);
            } else {
                at = &SLIST_NEXT(fence, link);
            }
        }
    }
    fences->pages[reason] = 0;
}
