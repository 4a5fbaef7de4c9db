/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/puncher.h"

#include "store/checkpoint.h"
#include "store/reserve.h"

#define SWEEP_INTERVAL_MS ((uint64_t)10 * 60 * 1000)
#define HURRY_INTERVAL_MS ((uint64_t)5 * 1000)
#define SPARE_GROUPS 8U /* kept, since space that was used before is quicker to write */

static bool may_be_empty(const struct link *link, unsigned level, uint64_t usable_pages)
{
    if (link->dirty)
        return level > 0;
    return link->ref.summary[BITMAP_LONGEST_RUN] >= usable_pages;
}

static bool has_been_empty_since(struct volume *volume, uint64_t group, uint64_t generation)
{
    struct allocator *allocator = &volume->allocator;
    const struct held_group *held_group = held_find(&allocator->held, group);
    struct link link;
    return tree_find(&volume->cache, &allocator->bitmap.tree, (struct place){0, group}, NULL,
                     &link) == 0 &&
           link.ref.summary[BITMAP_USED] == 0 && link.ref.birth <= generation &&
           (!held_group || all_zero(held_group->pages, sizeof held_group->pages));
}

/* Moves `group` up to the next one that has been empty since that generation. */
static bool find_empty_group(struct volume *volume, uint64_t generation, uint64_t *group)
{
    struct bitmap *bitmap = &volume->allocator.bitmap;
    struct tree_search search = {.wanted = may_be_empty,
                                 .argument = bitmap->geometry.group_pages - group_header_pages(0),
                                 .leaf = *group,
                                 .end = bitmap->groups_reached};
    for (; bitmap_seek(bitmap, &search) > 0; search.leaf++) {
        *group = search.leaf;
        if (has_been_empty_since(volume, search.leaf, generation))
            return true;
    }
    return false;
}

static uint64_t surplus_groups(const struct volume *volume)
{
    const struct allocator *allocator = &volume->allocator;
    const uint64_t needed = reserve_floor(volume, URGENCY_WRITE) + reserve_committed(volume);
    return excess(excess(allocator_available(allocator), needed) /
                      allocator->bitmap.geometry.group_pages,
                  volume->puncher.host_is_short ? 1 : SPARE_GROUPS);
}

void puncher_drop_groups(struct volume *volume)
{
    struct puncher *puncher = &volume->puncher;
    const uint64_t now = volume_clock(volume, NULL);
    if (puncher->count > 0 || (!puncher->hurried && now - puncher->swept_at_ms < SWEEP_INTERVAL_MS))
        return;
    const uint64_t since = puncher->hurried ? volume->super.generation : puncher->swept_generation;
    const uint64_t wanted = min_u64(surplus_groups(volume), PUNCH_GROUPS_MAX);
    for (uint64_t group = 0; puncher->count < wanted && find_empty_group(volume, since, &group);
         group++)
        if (bitmap_drop_group(&volume->allocator.bitmap, group) == 0)
            puncher->groups[puncher->count++] = group;
    if (puncher->count > 0)
        allocator_forget_searches(&volume->allocator);
    /* A full list means that there may be more, and the next checkpoint goes on with them. */
    puncher->more = puncher->count == PUNCH_GROUPS_MAX;
    if (!puncher->more) {
        puncher->hurried = false;
        puncher->swept_at_ms = now;
        puncher->swept_generation = open_generation(volume);
    }
}

bool puncher_step(struct volume *volume)
{
    assert(volume_is_locked(volume));
    struct puncher *puncher = &volume->puncher;
    const struct bitmap *bitmap = &volume->allocator.bitmap;
    if (puncher->count == 0 || volume->checkpoint.phase != CHECKPOINT_IDLE)
        return false;
    const uint64_t group = puncher->groups[--puncher->count];
    /* Only upper nodes' slots are spared: btrfs frees no part of an extent while any is left. */
    const uint64_t header =
        group_header_pages(group) > BITMAP_NODE_PAGES ? group_header_pages(group) : 0;
    struct link link;
    /* Under the lock, or the group could be taken again and written while it is punched. */
    if (tree_find(&volume->cache, &bitmap->tree, (struct place){0, group}, NULL, &link) == 0 &&
        link_is_empty(&link))
        (void)volume->io->ops->punch(volume->io,
                                     (group_start(&bitmap->geometry, group) + header) * PAGE_BYTES,
                                     (bitmap->geometry.group_pages - header) * PAGE_BYTES);
    if (puncher->count == 0 && puncher->more)
        volume->checkpoint.wanted = true;
    return true;
}

static bool has_group_to_give(struct volume *volume)
{
    uint64_t group = 0;
    return surplus_groups(volume) > 0 && find_empty_group(volume, volume->super.generation, &group);
}

void puncher_relieve_host(struct volume *volume)
{
    struct puncher *puncher = &volume->puncher;
    const uint64_t now = volume_clock(volume, NULL);
    if (!puncher->host_is_short || now - puncher->hurried_at_ms < HURRY_INTERVAL_MS ||
        volume_changeable(volume) != 0)
        return;
    puncher->hurried_at_ms = now;
    if (has_group_to_give(volume))
        puncher->hurried = volume->checkpoint.wanted = true;
}

static void punch_all(struct volume *volume)
{
    while (puncher_step(volume))
        continue;
}

void puncher_finish(struct volume *volume)
{
    punch_all(volume);
    for (bool more = true; more && has_group_to_give(volume); more = volume->puncher.more) {
        volume->puncher.hurried = true;
        if (checkpoint_through(volume, open_generation(volume)) != 0)
            return;
        punch_all(volume);
    }
}
