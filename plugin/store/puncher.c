/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/puncher.h"

#include "store/admission.h"

#define SWEEP_INTERVAL_MS ((uint64_t)10 * 60 * 1000)
#define SPARE_GROUPS 8U /* kept, since space that was used before is quicker to write */

static bool may_be_empty(const struct link *link, unsigned level, uint64_t usable_pages)
{
    if (link->dirty)
        return level > 0;
    return link->ref.summary[BITMAP_LONGEST_RUN] >= usable_pages;
}

static bool has_long_been_empty(struct volume *volume, uint64_t group)
{
    struct space *space = &volume->space;
    const struct fence *fence = fence_find(&space->fences, group);
    struct link link;
    return tree_find(&volume->cache, &space->bitmap.tree, (struct place){0, group}, NULL, &link) ==
               0 &&
           link.ref.summary[BITMAP_USED] == 0 &&
           link.ref.birth <= volume->puncher.swept_generation &&
           (!fence || all_zero(fence->pages, sizeof fence->pages));
}

void puncher_drop_groups(struct volume *volume)
{
    struct puncher *puncher = &volume->puncher;
    struct bitmap *bitmap = &volume->space.bitmap;
    const uint64_t group_pages = bitmap->geometry.group_pages;
    const uint64_t now = volume_clock(volume, NULL);
    if (puncher->count > 0 || now - puncher->swept_at_ms < SWEEP_INTERVAL_MS)
        return;
    const uint64_t needed = admission_floor(volume, URGENCY_WRITE) + admission_committed(volume);
    const uint64_t surplus = excess(space_available(&volume->space), needed) / group_pages;
    const uint64_t wanted = min_u64(excess(surplus, SPARE_GROUPS), PUNCH_GROUPS_MAX);
    struct tree_search search = {.wanted = may_be_empty,
                                 .argument = group_pages - group_header_pages(0),
                                 .end = bitmap->groups_reached};
    for (; puncher->count < wanted && bitmap_seek(bitmap, &search) > 0; search.leaf++)
        if (has_long_been_empty(volume, search.leaf) && bitmap_drop_group(bitmap, search.leaf) == 0)
            puncher->groups[puncher->count++] = search.leaf;
    if (puncher->count > 0)
        space_forget_searches(&volume->space);
    /* A full list means that there may be more, and the next checkpoint goes on with them. */
    puncher->more = puncher->count == PUNCH_GROUPS_MAX;
    if (!puncher->more) {
        puncher->swept_at_ms = now;
        puncher->swept_generation = open_generation(volume);
    }
}

bool puncher_step(struct volume *volume)
{
    struct puncher *puncher = &volume->puncher;
    const struct bitmap *bitmap = &volume->space.bitmap;
    if (puncher->count == 0 || volume->checkpoint.phase != CHECKPOINT_IDLE)
        return false;
    const uint64_t group = puncher->groups[--puncher->count];
    const uint64_t header = group_header_pages(group);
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
