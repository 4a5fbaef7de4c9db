/* SPDX-License-Identifier: BSD-3-Clause */
#include "log/log_area.h"

#include "common/bytes.h"

#include <stdlib.h>

#define PAGE ((uint64_t)IO_ALIGNMENT)
#define SLOTS_PER_PAGE (PAGE / sizeof(struct log_slot))
#define HEAD_PAGE 1025 /* and the next; the store has pages 0 and 1024, and those from 1536 on */
#define HOST_MARGIN_BYTES ((uint64_t)4 << 20)

_Static_assert(sizeof(struct log_slot) == 512, "a torn write leaves a slot old or new");
_Static_assert(sizeof(struct log_head) == PAGE, "the format has no padding");

/* The kept entries lie farthest from the start, which is what a stray command overwrites. */
static const struct {
    uint64_t page, pages;
} places[RING_COUNT] = {
    [RING_RECENT_COPIES] = {4, 255},
    [RING_RECENT] = {259, 255},
    [RING_KEPT_COPIES] = {514, 509},
    [RING_KEPT] = {1027, 509},
};

uint64_t log_ring_room(enum log_ring_name name)
{
    return places[name].pages * SLOTS_PER_PAGE - LOG_BATCH_MAX;
}

static void seal_of(const struct log_slot *slot, enum log_ring_name name,
                    uint8_t seal[LOG_SEAL_BYTES])
{
    uint8_t hash[HASH_BYTES];
    struct log_slot sealed = *slot;
    memset(sealed.seal, name, sizeof sealed.seal);
    hash_labelled("redoubt log slot", &sealed, sizeof sealed, hash);
    memcpy(seal, hash, LOG_SEAL_BYTES);
}

static void checksum_of(const struct log_head *head, uint8_t checksum[HASH_BYTES])
{
    hash_labelled("redoubt log head", (const uint8_t *)head + HASH_BYTES, PAGE - HASH_BYTES,
                  checksum);
}

/* One bad sector must not cost the whole ring, and a disk that has gone must not look empty. */
static int read_pages(struct io *io, uint64_t page, uint64_t pages, uint8_t *buffer)
{
    int error = io_read(io, page * PAGE, buffer, pages * PAGE);
    for (uint64_t i = 0, todo = error ? pages : 0; i < todo; i++) {
        if (io_read(io, (page + i) * PAGE, buffer + i * PAGE, PAGE) == 0)
            error = 0;
        else
            memset(buffer + i * PAGE, 0, PAGE);
    }
    return error;
}

static int load_head(struct log_area *area)
{
    struct log_head *copies = aligned_alloc(PAGE, 2 * PAGE);
    const int error = copies ? read_pages(area->io, HEAD_PAGE, 2, (uint8_t *)copies) : -ENOMEM;
    for (unsigned i = 0; !error && i < 2; i++) {
        uint8_t checksum[HASH_BYTES];
        checksum_of(&copies[i], checksum);
        if (!hash_equal(checksum, copies[i].checksum) ||
            log_number(copies[i].writes) < log_number(area->head.writes))
            continue;
        area->head = copies[i];
        area->has_head = true;
    }
    free(copies);
    return error;
}

static const struct log_slot *sound_slot(const struct log_ring *ring, uint64_t position)
{
    const uint64_t at = position % ring->capacity;
    return ring->sound[at] && log_number(ring->slots[at].position) == position ? &ring->slots[at]
                                                                               : NULL;
}

const struct log_slot *log_ring_at(const struct log_ring *ring, uint64_t position)
{
    return position >= ring->first && position < ring->end ? sound_slot(ring, position) : NULL;
}

static void end_with(struct log_ring *ring, const struct log_slot *slot)
{
    ring->end = log_number(slot->position) + 1;
    ring->first = excess(ring->end, ring->capacity - LOG_BATCH_MAX);
    memcpy(ring->last_seal, slot->seal, LOG_SEAL_BYTES);
}

static void find_end(struct log_area *area, enum log_ring_name name)
{
    struct log_ring *ring = &area->rings[name];
    const struct log_slot *slot;
    ring->end = log_number(area->head.rings[name].end);
    ring->first = excess(ring->end, log_ring_room(name));
    memcpy(ring->last_seal, area->head.rings[name].seal, LOG_SEAL_BYTES);
    for (uint64_t i = 0; !area->has_head && i < ring->capacity; i++)
        if (ring->sound[i] && log_number(ring->slots[i].position) >= ring->end)
            end_with(ring, &ring->slots[i]);
    while ((slot = sound_slot(ring, ring->end)) &&
           memcmp(slot->previous_seal, ring->last_seal, LOG_SEAL_BYTES) == 0)
        end_with(ring, slot);
    ring->committed = ring->end;
}

static int load_ring(struct log_area *area, enum log_ring_name name)
{
    struct log_ring *ring = &area->rings[name];
    ring->capacity = places[name].pages * SLOTS_PER_PAGE;
    ring->slots = aligned_alloc(PAGE, places[name].pages * PAGE);
    ring->sound = calloc(ring->capacity, sizeof *ring->sound);
    if (!ring->slots || !ring->sound)
        return -ENOMEM;
    const int error =
        read_pages(area->io, places[name].page, places[name].pages, (uint8_t *)ring->slots);
    for (uint64_t i = 0; !error && i < ring->capacity; i++) {
        const struct log_slot *slot = &ring->slots[i];
        uint8_t seal[LOG_SEAL_BYTES];
        if (all_zero(slot->seal, LOG_SEAL_BYTES) ||
            log_number(slot->position) % ring->capacity != i)
            continue;
        seal_of(slot, name, seal);
        ring->sound[i] = memcmp(seal, slot->seal, LOG_SEAL_BYTES) == 0;
    }
    if (!error)
        find_end(area, name);
    return error;
}

/* The head may be behind the rings, or lost. */
static int catch_up(struct log_area *area)
{
    struct log_head *head = &area->head;
    for (enum log_ring_name name = RING_KEPT; name <= RING_RECENT; name++) {
        const struct log_slot *last = log_ring_at(&area->rings[name], area->rings[name].end - 1);
        if (last && log_number(last->entry.number) > log_number(head->number)) {
            head->number = last->entry.number;
            head->origin = last->entry.origin;
        }
    }
    return head->origin ? 0 : random_bytes(&head->origin, sizeof head->origin);
}

int log_area_load(struct log_area *area, struct io *io, unsigned rings)
{
    *area = (struct log_area){.io = io};
    int error = load_head(area);
    for (enum log_ring_name name = 0; !error && name < RING_COUNT; name++)
        if (rings >> name & 1 || !area->has_head)
            error = load_ring(area, name);
    return error ? error : catch_up(area);
}

void log_area_free(struct log_area *area)
{
    for (enum log_ring_name name = 0; name < RING_COUNT; name++) {
        free(area->rings[name].slots);
        free(area->rings[name].sound);
    }
}

void log_area_add(struct log_area *area, enum log_ring_name name, const struct log_entry *entry)
{
    struct log_ring *ring = &area->rings[name];
    struct log_slot *slot = &ring->slots[ring->end % ring->capacity];
    *slot = (struct log_slot){.position = htole64(ring->end),
                              .written_ms = htole64((uint64_t)wall_clock_ms()),
                              .entry = *entry};
    memcpy(slot->previous_seal, ring->last_seal, LOG_SEAL_BYTES);
    seal_of(slot, name, slot->seal);
    ring->sound[ring->end % ring->capacity] = true;
    end_with(ring, slot);
}

/*
 * The pages were allocated with the volume, so as a rule a full host does not matter. Where it
 * does, its last room is for the store, and a sync that failed would stop the whole volume.
 */
static int write_page(struct io *io, uint64_t page, void *buffer)
{
    int error = 0;
    if (io_room(io) < HOST_MARGIN_BYTES)
        error = io->copies_on_write ? -ENOSPC : io->ops->allocate(io, page * PAGE, PAGE);
    return error ? error : io_write(io, page * PAGE, buffer, PAGE);
}

static int write_head(struct log_area *area, bool with_added)
{
    struct log_head *head = &area->head, *page = aligned_alloc(PAGE, PAGE);
    if (!page)
        return -ENOMEM;
    for (enum log_ring_name name = 0; name < RING_COUNT; name++) {
        const struct log_ring *ring = &area->rings[name];
        if (!ring->slots)
            continue;
        const bool before = !with_added && ring->committed < ring->end;
        head->rings[name].end = htole64(before ? ring->committed : ring->end);
        memcpy(head->rings[name].seal,
               before ? ring->slots[ring->committed % ring->capacity].previous_seal
                      : ring->last_seal,
               LOG_SEAL_BYTES);
    }
    head->writes = htole64(log_number(head->writes) + 1);
    checksum_of(head, head->checksum);
    *page = *head;
    const int error = write_page(area->io, HEAD_PAGE + log_number(head->writes) % 2, page);
    free(page);
    return error;
}

static int write_added(struct log_area *area, enum log_ring_name name)
{
    const struct log_ring *ring = &area->rings[name];
    int error = 0;
    for (uint64_t position = ring->committed; !error && position < ring->end; position++) {
        const uint64_t page = position % ring->capacity / SLOTS_PER_PAGE;
        if (position == ring->committed || position % SLOTS_PER_PAGE == 0)
            error =
                write_page(area->io, places[name].page + page, &ring->slots[page * SLOTS_PER_PAGE]);
    }
    return error;
}

/*
 * The two heads take turns, and the sync also covers the one before, so a crash can tear only one.
 * The very first is written ahead of any slot: slots without a head then always mean damage.
 */
int log_area_commit(struct log_area *area)
{
    struct io *io = area->io;
    int error = area->has_head ? 0 : write_head(area, false) ?: io->ops->sync(io);
    for (enum log_ring_name name = 0; !error && name < RING_COUNT; name++)
        error = write_added(area, name);
    if (!error)
        error = io->ops->sync(io);
    /* The entries are durable and will be found, whatever becomes of this. */
    const bool added =
        !error && (area->rings[RING_KEPT].committed < area->rings[RING_KEPT].end ||
                   area->rings[RING_RECENT].committed < area->rings[RING_RECENT].end);
    if (!error)
        error = write_head(area, true);
    return added ? 0 : error;
}
