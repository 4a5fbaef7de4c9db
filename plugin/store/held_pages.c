/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/held_pages.h"

#include "store/memory.h"

_Static_assert(sizeof(struct held_group) <= MEMORY_BLOCK_BYTES, "each must fit the reserve");

struct held_group *held_find(const struct held_pages *held, uint64_t group)
{
    struct held_group *held_group = SLIST_FIRST(&held->buckets[group % HELD_BUCKETS]);
    while (held_group && held_group->group != group)
        held_group = SLIST_NEXT(held_group, link);
    return held_group;
}

static void set_bits(struct held_pages *held, struct held_group *held_group,
                     enum held_reason reason, unsigned first, unsigned count, bool raised)
{
    held->pages[reason] -= held_group->pages[reason];
    for (unsigned page = first; page < first + count; page++) {
        uint64_t *word = &held_group->bits[reason][page / 64];
        const uint64_t bit = (uint64_t)1 << (page % 64);
        if (((*word & bit) != 0) != raised) {
            *word ^= bit;
            held_group->pages[reason] += raised ? 1 : -1;
        }
    }
    held->pages[reason] += held_group->pages[reason];
}

void held_add(struct held_pages *held, enum held_reason reason, uint64_t group, unsigned page,
              unsigned count, struct reporter *reporter)
{
    struct held_group *held_group = held_find(held, group);
    if (!held_group) {
        held_group = memory_take(sizeof *held_group, reporter);
        *held_group = (struct held_group){.group = group};
        SLIST_INSERT_HEAD(&held->buckets[group % HELD_BUCKETS], held_group, link);
    }
    set_bits(held, held_group, reason, page, count, true);
}

/* An emptied record stays until the next checkpoint: the next write is likely to want it again. */
void held_remove(struct held_pages *held, enum held_reason reason, uint64_t group, unsigned page,
                 unsigned count)
{
    struct held_group *held_group = held_find(held, group);
    if (held_group)
        set_bits(held, held_group, reason, page, count, false);
}

void held_clear(struct held_pages *held, enum held_reason reason)
{
    for (size_t bucket = 0; bucket < HELD_BUCKETS; bucket++) {
        struct held_group **at = &SLIST_FIRST(&held->buckets[bucket]);
        while (*at) {
            struct held_group *held_group = *at;
            memset(held_group->bits[reason], 0, sizeof held_group->bits[reason]);
            held_group->pages[reason] = 0;
            if (all_zero(held_group->pages, sizeof held_group->pages)) {
                *at = SLIST_NEXT(held_group, link);
                memory_give(held_group);
            } else {
                at = &SLIST_NEXT(held_group, link);
            }
        }
    }
    held->pages[reason] = 0;
}
