/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/check/walk_order.h"

#include <errno.h>
#include <stdlib.h>

static int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

int walk_order_compare(const struct check_position *a, const struct check_position *b)
{
    if (a->head != b->head)
        return compare_u64(a->head, b->head);
    if (a->generation != b->generation)
        return compare_u64(a->generation, b->generation);
    return compare_u64(a->serial, b->serial);
}

static int compare_stops(const void *a, const void *b)
{
    return walk_order_compare(&((const struct walk_stop *)a)->position,
                              &((const struct walk_stop *)b)->position);
}

/* `stops` is by slot. */
static void group_with_head(const struct catalog_entry *entries, uint32_t slot,
                            struct walk_stop *stops)
{
    const uint64_t head = entries[slot].serial;
    do {
        stops[slot].position.head = head;
        slot = entries[slot].parent;
    } while (slot != SLOT_NONE && entries[slot].kind == VERSION_HIDDEN &&
             entries[slot].children == 1);
}

static uint32_t list_stops(const struct store_check *check, struct walk_stop *stops)
{
    const struct catalog *catalog = &check->volume->catalog;
    for (uint32_t slot = 0; slot < catalog->slots; slot++)
        if (kind_is_head(catalog->entries[slot].kind))
            group_with_head(catalog->entries, slot, stops);
    uint32_t count = 0;
    for (uint32_t slot = 0; slot < catalog->slots; slot++) {
        const struct catalog_entry *entry = &catalog->entries[slot];
        const bool head = kind_is_head(entry->kind);
        if (!entry->kind || entry->generation > check->generation || (check->pinning && head))
            continue;
        const struct check_position position = {stops[slot].position.head,
                                                head ? check->generation : entry->generation,
                                                entry->serial, 0};
        stops[count++] = (struct walk_stop){position, slot, entry->kind};
    }
    return count;
}

int walk_order_plan(const struct store_check *check, struct walk_order *order)
{
    volume_lock(check->volume);
    order->stops = calloc(check->volume->catalog.slots + 1, sizeof *order->stops);
    order->count = order->stops ? list_stops(check, order->stops) : 0;
    volume_unlock(check->volume);
    if (!order->stops)
        return -ENOMEM;
    qsort(order->stops, order->count, sizeof *order->stops, compare_stops);
    return 0;
}

uint64_t walk_order_checked(const struct walk_stop *stop, const struct check_position *reached)
{
    const struct check_position *at = &stop->position;
    const int order = walk_order_compare(at, reached);
    if (at->head && at->head == reached->head && at->generation >= reached->generation)
        return reached->block;
    if (order >= 0)
        return order == 0 ? reached->block : 0;
    /* One that is hidden may have waited with a head, until a snapshot came between the two. */
    if (!at->head && (stop->kind == VERSION_HIDDEN || at->generation > reached->generation))
        return 0;
    return VOLUME_BLOCKS_MAX;
}
