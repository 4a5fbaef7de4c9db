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
enum held_reason {
    HELD_FREED_EVEN,
    HELD_FREED_ODD,
    HELD_RESERVED,
    HELD_REASONS,
};

#define HELD_BUCKETS 1024
#define HELD_WORDS (GROUP_PAGES_MAX / 64)

struct held_group {
    SLIST_ENTRY(held_group) link;
    uint64_t group;
    uint32_t pages[HELD_REASONS];
    uint64_t bits[HELD_REASONS][HELD_WORDS];
};

struct held_pages {
    SLIST_HEAD(, held_group) buckets[HELD_BUCKETS];
    uint64_t pages[HELD_REASONS];
};

static inline enum held_reason held_freed_in(uint64_t generation)
{
    return generation % 2 ? HELD_FREED_ODD : HELD_FREED_EVEN;
}

struct held_group *held_find(const struct held_pages *held, uint64_t group);

/* `held_group` may be NULL. Pages are counted from the start of their group. */
static inline bool held_has(const struct held_group *held_group, unsigned page)
{
    const unsigned word = page / 64;
    return held_group &&
           ((held_group->bits[HELD_FREED_EVEN][word] | held_group->bits[HELD_FREED_ODD][word] |
             held_group->bits[HELD_RESERVED][word]) >>
            (page % 64)) &
               1;
}

void held_add(struct held_pages *held, enum held_reason reason, uint64_t group, unsigned page,
              unsigned count, struct reporter *reporter);
void held_remove(struct held_pages *held, enum held_reason reason, uint64_t group, unsigned page,
                 unsigned count);
void held_clear(struct held_pages *held, enum held_reason reason);

#endif
