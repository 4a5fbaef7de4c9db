/* SPDX-License-Identifier: BSD-3-Clause */
#include "log/log_faults.h"

#include "common/bytes.h"

#include <inttypes.h>

struct log_inspection {
    const struct log_ring *ring;
    const char *title;
    uint64_t since_ms;
    json_t *faults;
};

struct log_pin log_pin_of(const struct log_slot *slot)
{
    uint8_t hash[HASH_BYTES];
    log_entry_hash(&slot->entry, hash);
    return (struct log_pin){log_number(slot->position) + 1,
                            {get_le64(hash) & INT64_MAX, get_le64(hash + 8) & INT64_MAX}};
}

static void fault_before(struct log_inspection *inspection, const struct log_slot *slot,
                         const char *what)
{
    if (log_number(slot->written_ms) < inspection->since_ms)
        return;
    json_array_append_new(inspection->faults,
                          json_sprintf("before number %" PRIu64 " of %s, %s %s",
                                       log_number(slot->entry.number),
                                       format_time((int64_t)log_number(slot->entry.wall_ms)).text,
                                       inspection->title, what));
}

static const struct log_entry *before_in_chain(const struct log_ring *ring,
                                               const struct log_slot *slot)
{
    for (uint64_t position = log_number(slot->position); position-- > ring->first;) {
        const struct log_slot *earlier = log_ring_at(ring, position);
        if (!earlier || log_entries_share_chain(&earlier->entry, &slot->entry))
            return earlier ? &earlier->entry : NULL;
    }
    return NULL;
}

/* The seals show what happened to the slots here, and the entries' own chain what the sender did.
 */
static void check_chain(struct log_inspection *inspection, const struct log_slot *slot)
{
    const struct log_entry *before = before_in_chain(inspection->ring, slot);
    uint8_t hash[HASH_BYTES];
    if (!before)
        return;
    log_entry_hash(before, hash);
    if (hash_equal(hash, slot->entry.previous))
        return;
    if (log_number(slot->entry.index) <= log_number(before->index) + 1)
        fault_before(inspection, slot,
                     "were rewritten where they came from, or that volume was replaced by an older "
                     "copy; both versions are shown");
    else if (!slot->entry.recent) /* recent ones can be gone before a replica is next reached */
        fault_before(inspection, slot, "are missing, which never arrived here");
}

static void check_ring(struct log_inspection *inspection)
{
    const struct log_ring *ring = inspection->ring;
    const struct log_slot *before = NULL;
    uint64_t missing = 0;
    for (uint64_t position = ring->first; position < ring->end; position++) {
        const struct log_slot *slot = log_ring_at(ring, position);
        if (slot && missing)
            fault_before(inspection, slot, "were changed, moved or removed");
        else if (slot && before && memcmp(slot->previous_seal, before->seal, LOG_SEAL_BYTES) != 0)
            fault_before(inspection, slot, "were rewritten");
        else if (slot)
            check_chain(inspection, slot);
        missing = slot ? 0 : missing + 1;
        before = slot;
    }
    if (missing || (before && memcmp(before->seal, ring->last_seal, LOG_SEAL_BYTES) != 0))
        json_array_append_new(inspection->faults,
                              json_sprintf("the last %" PRIu64 " of the %s were changed or cut off",
                                           max_u64(missing, 1), inspection->title));
}

/* An unsound slot has been reported already. */
bool log_breaks_pin(const struct log_area *area, const struct log_pin *pin)
{
    const struct log_ring *ring = &area->rings[RING_KEPT];
    if (!pin->end || !ring->slots)
        return false;
    const struct log_slot *slot = log_ring_at(ring, pin->end - 1);
    if (!slot)
        return pin->end > ring->end;
    const struct log_pin found = log_pin_of(slot);
    return memcmp(&found, pin, sizeof found) != 0;
}

bool log_head_is_lost(const struct log_area *area)
{
    for (enum log_ring_name name = 0; !area->has_head && name < RING_COUNT; name++)
        if (area->rings[name].end)
            return true;
    return false;
}

json_t *log_faults(const struct log_area *area, const struct log_pin *pin, uint64_t since_ms)
{
    static const char *const titles[RING_COUNT] = {"kept entries", "recent entries",
                                                   "received entries", "received recent entries"};
    json_t *faults = json_array();
    for (enum log_ring_name name = 0; name < RING_COUNT; name++)
        if (area->rings[name].slots)
            check_ring(
                &(struct log_inspection){&area->rings[name], titles[name], since_ms, faults});
    if (log_breaks_pin(area, pin))
        json_array_append_new(faults, json_string("an entry that the volume remembers is gone: the "
                                                  "log was erased, cut off or rewritten"));
    if (log_head_is_lost(area))
        json_array_append_new(faults, json_string("the record of where the log ends is lost"));
    return faults;
}
