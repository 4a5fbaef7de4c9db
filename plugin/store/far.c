/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/far.h"

#include "store/copies.h"
#include "store/relocation.h"
#include "store/reserve.h"

#define RETRY_GENERATIONS 16

static bool take(struct allocator *allocator, uint64_t far_page, bool may_grow)
{
    return far_area_fits(&allocator->bitmap.geometry, far_page) &&
           allocator_take(allocator, (struct extent){far_area_start(far_page), FAR_AREA_PAGES},
                          may_grow);
}

static uint64_t take_highest(struct allocator *allocator, uint64_t lowest)
{
    uint64_t page = far_page_before(allocator_fraction(allocator, 12));
    for (; page > lowest; page = far_page_before(page))
        if (take(allocator, page, false))
            return page;
    return 0;
}

static uint64_t take_in_new_group(struct allocator *allocator)
{
    const uint64_t end = allocator->bitmap.geometry.capacity / PAGE_BYTES;
    for (uint64_t page = far_page_after(allocator_far_line(allocator)); page < end;
         page = far_page_after(page))
        if (take(allocator, page, true))
            return page;
    return 0;
}

static uint64_t take_area(struct volume *volume)
{
    struct allocator *allocator = &volume->allocator;
    if (reserve_check(volume, URGENCY_WRITE, FAR_AREA_PAGES) != 0)
        return 0;
    uint64_t page = take_highest(allocator, allocator_far_line(allocator));
    if (!page)
        page = take_in_new_group(allocator);
    return page || volume->super.far.page ? page : take_highest(allocator, 0);
}

void far_place(struct volume *volume)
{
    struct far_areas *far = &volume->super.far;
    struct checkpoint *checkpoint = &volume->checkpoint;
    if (far->retired)
        allocator_free(&volume->allocator, far_area_start(far->retired) * PAGE_SECTORS,
                       FAR_AREA_PAGES * PAGE_SECTORS);
    far->retired = 0;
    checkpoint->far_is_new = false;
    if (far->page >= allocator_fraction(&volume->allocator, 8) ||
        open_generation(volume) < checkpoint->far_retry_generation)
        return;
    const uint64_t page = take_area(volume);
    if (!page) {
        checkpoint->far_retry_generation = open_generation(volume) + RETRY_GENERATIONS;
        return;
    }
    far->retired = far->page;
    far->page = page;
    checkpoint->far_is_new = true;
    if (volume->super.generation > 0)
        relocation_begin(volume);
}

/* The two sets take turns, so that of the durable checkpoint is never written over. */
static uint64_t page_of_node(const struct volume *volume, uint64_t generation, unsigned level)
{
    return far_area_start(volume->super.far.page) + generation % 2 * BITMAP_HEIGHT + level - 1;
}

static int open_first_node(struct volume *volume, unsigned level, struct link *link,
                           struct node **node)
{
    const int error = tree_find(&volume->cache, &volume->allocator.bitmap.tree,
                                (struct place){level, 0}, NULL, link);
    return error ? error : link_open(&volume->cache, TREE_BITMAP, link, level, NULL, node);
}

void far_copy_bitmap(struct volume *volume)
{
    for (unsigned level = 1; level <= BITMAP_HEIGHT; level++) {
        uint8_t *copy = volume->checkpoint.far_nodes[level - 1];
        struct link link;
        struct node *node;
        if (open_first_node(volume, level, &link, &node) == 0 && node)
            memcpy(copy, node->page, PAGE_BYTES);
    }
}

int far_write_bitmap(struct volume *volume)
{
    if (!volume->super.far.page)
        return 0;
    return io_write(volume->io, page_of_node(volume, volume->super.generation + 1, 1) * PAGE_BYTES,
                    volume->checkpoint.far_nodes, sizeof volume->checkpoint.far_nodes);
}

static bool restore_node(struct volume *volume, const struct ref *ref, unsigned level)
{
    _Alignas(IO_ALIGNMENT) uint8_t page[PAGE_BYTES];
    const struct miss lost = {*ref, TREE_BITMAP, level};
    struct miss far = lost;
    far.ref.page[0] = page_of_node(volume, volume->super.generation, level);
    if (!node_read(&volume->cache, &far, 0, page))
        return false;
    cache_add(&volume->cache, &lost, page);
    return bitmap_rewrite(&volume->allocator.bitmap, (struct place){level, 0}) == 0;
}

void far_restore_bitmap(struct volume *volume)
{
    for (unsigned level = BITMAP_HEIGHT; volume->super.far.page && level > 0; level--) {
        struct link link;
        struct node *node;
        if (open_first_node(volume, level, &link, &node) != 0 &&
            !restore_node(volume, &link.ref, level))
            return;
    }
}

int far_wipe_later_places(struct volume *volume)
{
    const struct geometry *geometry = &volume->allocator.bitmap.geometry;
    int error = 0;
    for (uint64_t page = copies_last_far_page(volume->io); !error && page > volume->super.far.page;
         page = far_page_before(page))
        if (far_area_fits(geometry, page) && allocator_page_is_free(&volume->allocator, page))
            error = copies_wipe(volume->io, page);
    return error;
}
