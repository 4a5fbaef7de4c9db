/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/check/walk_order.h"

#include <errno.h>
#include <stdlib.h>

static int compare_u64(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

int itinerary_order(const struct census_position *a, const struct census_position *b)
{
    if (a->head != b->head)
        return compare_u64(a->head, b->head);
    if (a->generation != b->generation)
        return compare_u64(a->generation, b->generation);
    return compare_u64(a->serial, b->serial);
}

static int compare_stops(const void *a, const void *b)
{
    return itinerary_order(&((const struct stop *)a)->position,
                           &((const struct stop *)b)->position);
}

/* `stops` is by slot. */
static void group_with_head(const struct catalog_entry *entries, uint32_t slot, struct stop *stops)
{
    const uint64_t head = entries[slot].serial;
    do {
        stops[slot].position.head = head;
        slot = entries[slot].parent;
    } while (slot != SLOT_NONE && entries[slot].kind == VERSION_HIDDEN &&
             entries[slot].children == 1);
}

static uint32_t list_stops(const struct census *census, struct stop *stops)
{
    const struct catalog *catalog = &census->volume->catalog;
    for (uint32_t slot = 0; slot < catalog->slots; slot++)
        if (kind_is_head(catalog->entries[slot].kind))
            group_with_head(catalog->entries, slot, stops);
    uint32_t count = 0;
    for (uint32_t slot = 0; slot < catalog->slots; slot++) {
        const struct catalog_entry *entry = &catalog->entries[slot];
        const bool head = kind_is_head(entry->kind);
        if (!entry->kind || entry->generation > census->generation || (census->pinning && head))
            continue;
        const struct census_position position = {stops[slot].position.head,
                                                 head ? census->generation : entry->generation,
                                                 entry->serial, 0};
        stops[count++] = (struct stop){position, slot, entry->kind};
    }
    return count;
}

int itinerary_plan(const struct census *census, struct itinerary *itinerary)
{
    volume_lock(census->volume);
    itinerary->stops = calloc(census->volume->catalog.slots + 1, sizeof *itinerary->stops);
    itinerary->count = itinerary->stops ? list_stops(census, itinerary->stops) : 0;
    volume_unlock(census->volume);
    if (!itinerary->stops)
        return -ENOMEM;
    qsort(itinerary->stops, itinerary->count, sizeof *itinerary->stops, compare_stops);
    return 0;
}

uint64_t itinerary_checked(const struct stop *stop, const struct census_position *reached)
{
    const struct census_position *at = &stop->position;
    const int order = itinerary_order(at, reached);
    if (at->head && at->head == reached->head && at->generation >= reached->generation)
        return reached->block;
    if (order >= 0)
        return order == 0 ? reached->block : 0;
    /* One that is hidden may have waited with a head, until a snapshot came between the two. */
    if (!at->head && (stop->kind == VERSION_HIDDEN || at->generation > reached->generation))
        return 0;
    return VOLUME_BLOCKS_MAX;
}
