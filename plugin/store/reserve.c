/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/reserve.h"

#include "store/checkpoint.h"
#include "store/head.h"
#include "store/memory.h"
#include "store/reaper.h"

#include <errno.h>

#define SYSTEM_PAGES 192U
#define TRIM_PAGES 96U

uint64_t reserve_floor(const struct volume *volume, enum urgency urgency)
{
    switch (urgency) {
    case URGENCY_WRITE:
        return (uint64_t)SYSTEM_PAGES + volume->super.recovery_held + TRIM_PAGES;
    case URGENCY_TRIM:
        return (uint64_t)SYSTEM_PAGES + volume->super.recovery_held;
    case URGENCY_CLONE:
        return SYSTEM_PAGES * 2 / 3;
    case URGENCY_ROLLBACK:
        return SYSTEM_PAGES / 4;
    case URGENCY_ESSENTIAL:
        break;
    }
    return 0;
}

uint64_t reserve_committed(const struct volume *volume)
{
    return volume->cache.dirty_pages + volume->promised_pages +
           volume->head_count * RECORD_CHANGE_PAGES;
}

int reserve_check(struct volume *volume, enum urgency urgency, uint64_t pages)
{
    assert(volume_is_locked(volume));
    return allocator_provide(&volume->allocator,
                             reserve_floor(volume, urgency) + reserve_committed(volume) + pages);
}

bool reserve_can_spare(struct volume *volume, uint64_t pages)
{
    return volume->cache.dirty_nodes <= checkpoint_dirty_limit(volume) && !memory_is_short() &&
           reserve_check(volume, URGENCY_WRITE, pages + volume->super.recovery_pages) == 0;
}

bool reserve_has_room(struct volume *volume)
{
    return reserve_check(volume, URGENCY_WRITE, CHUNK_BLOCKS + map_change_pages(1, CHUNK_BLOCKS)) ==
           0;
}

/* Does one thing that may free space. False if nothing can. May wait. */
static bool make_room(struct volume *volume)
{
    const bool reusable = allocator_awaiting_reuse(&volume->allocator) > 0;
    if (volume->checkpoint.phase != CHECKPOINT_IDLE || reusable)
        return checkpoint_advance(volume) == 0;
    if (volume->check_holds && volume->catalog.counts[VERSION_HIDDEN] > 0)
        volume->check_holds = false;
    return reaper_step(volume);
}

/* A change that had to wait for memory would hold the lock that a checkpoint needs to free some. */
static bool holds_too_many_nodes(const struct volume *volume)
{
    const struct cache *cache = &volume->cache;
    return cache->dirty_nodes >= checkpoint_dirty_limit(volume) * 3 / 2 ||
           (memory_is_short() && cache->dirty_nodes + cache->frozen_nodes > 0);
}

int reserve_wait(struct volume *volume, enum urgency urgency, uint64_t pages)
{
    for (;;) {
        int error = volume_changeable(volume);
        if (error)
            return error;
        if (holds_too_many_nodes(volume)) {
            if (checkpoint_advance(volume) != 0)
                return -ENOSPC;
            continue;
        }
        error = reserve_check(volume, urgency, pages);
        if (error != -ENOSPC || !make_room(volume))
            return error;
    }
}

uint32_t reserve_recovery_pages(uint64_t size, uint64_t capacity)
{
    const uint64_t wanted = max_u64(size / 8 / PAGE_BYTES, 1024);
    return (uint32_t)min_u64(min_u64(wanted, capacity / 8 / PAGE_BYTES), RECOVERY_PAGES_MAX);
}

void reserve_restore(struct volume *volume)
{
    struct superblock *super = &volume->super;
    if (super->recovery_held < super->recovery_pages &&
        reserve_check(volume, URGENCY_WRITE,
                      (uint64_t)2 * super->recovery_pages - super->recovery_held) == 0)
        super->recovery_held = super->recovery_pages;
}
