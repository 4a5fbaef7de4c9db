/* SPDX-License-Identifier: BSD-3-Clause */
#include "log/log_reading.h"

static const struct log_slot *peek(struct log_reading *reading, enum log_ring_name name)
{
    const struct log_ring *ring = &reading->area->rings[name];
    for (; ring->first + reading->done[name] < ring->end; reading->done[name]++) {
        const struct log_slot *slot = log_ring_at(ring, ring->first + reading->done[name]);
        if (slot)
            return slot;
    }
    return NULL;
}

/* Within one log the numbers decide, since a clock can be set back. */
static bool precedes(const struct log_entry *a, const struct log_entry *b)
{
    return a->origin == b->origin ? log_number(a->number) < log_number(b->number)
                                  : log_number(a->wall_ms) < log_number(b->wall_ms);
}

static const struct log_slot *take_earliest(struct log_reading *reading, enum log_ring_name *from)
{
    const struct log_slot *earliest = NULL;
    for (enum log_ring_name name = 0; name < RING_COUNT; name++) {
        const struct log_slot *slot = peek(reading, name);
        if (slot && (!earliest || precedes(&slot->entry, &earliest->entry))) {
            earliest = slot;
            *from = name;
        }
    }
    reading->done[*from] += earliest != NULL;
    return earliest;
}

json_t *log_read_next(struct log_reading *reading, uint64_t since_ms)
{
    enum log_ring_name from = RING_KEPT;
    const struct log_slot *slot;
    while ((slot = take_earliest(reading, &from))) {
        json_t *item =
            log_number(slot->entry.wall_ms) >= since_ms ? log_entry_describe(&slot->entry) : NULL;
        if (!item)
            continue;
        if (RINGS_COPIED >> from & 1)
            json_object_set_new(
                item, "received",
                json_string(format_time((int64_t)log_number(slot->written_ms)).text));
        return item;
    }
    return NULL;
}
