/* SPDX-License-Identifier: BSD-3-Clause */
#include "log/log_copies.h"

#include "common/bytes.h"
#include "common/hex.h"
#include "common/members.h"

#define CHAINS_MAX 16 /* of each ring; a chain that is left out is merely sent again */
#define RECENT_COPY_MS DAY_MS

struct chain_end {
    uint64_t index;
    uint8_t hash[HASH_BYTES];
};

static bool find_end(const json_t *chains, const struct log_entry *entry, struct chain_end *end)
{
    for (size_t i = 0; i < min_u64(json_array_size(chains), (uint64_t)2 * CHAINS_MAX); i++) {
        const char *origin_text, *hash;
        json_int_t index;
        uint64_t origin;
        int recent;
        if (json_unpack(json_array_get(chains, i), "[sbIs]", &origin_text, &recent, &index,
                        &hash) == 0 &&
            hex_decode(origin_text, &origin, sizeof origin) && origin == entry->origin &&
            !recent == !entry->recent && hex_decode(hash, end->hash, HASH_BYTES)) {
            end->index = (uint64_t)index;
            return true;
        }
    }
    return false;
}

static void add_ends(const struct log_ring *ring, json_t *chains)
{
    const size_t most = json_array_size(chains) + CHAINS_MAX;
    for (uint64_t position = ring->end;
         position-- > ring->first && json_array_size(chains) < most;) {
        const struct log_slot *slot = log_ring_at(ring, position);
        struct chain_end end;
        if (!slot || find_end(chains, &slot->entry, &end))
            continue;
        const struct log_entry *entry = &slot->entry;
        log_entry_hash(entry, end.hash);
        json_array_append_new(chains,
                              json_pack("[obIo]", hex_string(&entry->origin, sizeof entry->origin),
                                        entry->recent, (json_int_t)log_number(entry->index),
                                        hex_string(end.hash, HASH_BYTES)));
    }
}

json_t *log_describe_ends(const struct log_area *area)
{
    json_t *chains = json_array();
    add_ends(&area->rings[RING_KEPT_COPIES], chains);
    add_ends(&area->rings[RING_RECENT_COPIES], chains);
    return json_pack("{s:o, s:o}", "log", hex_string(&area->head.origin, sizeof area->head.origin),
                     "chains", chains);
}

static bool has_diverged(const struct log_area *area, enum log_ring_name name, const json_t *chains)
{
    const struct log_ring *ring = &area->rings[name];
    const struct log_entry own = {.origin = area->head.origin, .recent = name == RING_RECENT};
    struct chain_end end;
    uint8_t hash[HASH_BYTES];
    if (RINGS_COPIED >> name & 1 || !find_end(chains, &own, &end))
        return false;
    const struct log_slot *slot = log_ring_at(ring, end.index);
    if (!slot)
        return end.index >= ring->end;
    log_entry_hash(&slot->entry, hash);
    return !hash_equal(hash, end.hash);
}

/* Without the zeros at its end, for slow links. */
static json_t *encode(const struct log_entry *entry)
{
    size_t length = sizeof *entry;
    while (length > 1 && ((const uint8_t *)entry)[length - 1] == 0)
        length--;
    return hex_string(entry, length);
}

bool log_pick_for_replica(const struct log_area *area, const json_t *ends, json_t *entries)
{
    static const enum log_ring_name order[] = {RING_KEPT_COPIES, RING_KEPT, RING_RECENT_COPIES,
                                               RING_RECENT};
    const json_t *chains = json_object_get(ends, "chains");
    uint64_t theirs = 0;
    (void)hex_decode(member_text(ends, "log"), &theirs, sizeof theirs);
    for (size_t i = 0; i < RING_COUNT; i++) {
        const struct log_ring *ring = &area->rings[order[i]];
        const bool all = has_diverged(area, order[i], chains);
        for (uint64_t position = ring->first; position < ring->end; position++) {
            const struct log_slot *slot = log_ring_at(ring, position);
            struct chain_end end;
            if (slot && slot->entry.origin != theirs &&
                (all || !find_end(chains, &slot->entry, &end) ||
                 log_number(slot->entry.index) > end.index))
                json_array_append_new(entries, encode(&slot->entry));
        }
    }
    return has_diverged(area, RING_KEPT, chains);
}

static bool holds(const struct log_ring *ring, const struct log_entry *entry)
{
    for (uint64_t position = ring->first; position < ring->end; position++) {
        const struct log_slot *slot = log_ring_at(ring, position);
        if (slot && memcmp(&slot->entry, entry, sizeof *entry) == 0)
            return true;
    }
    return false;
}

/* By when the oldest arrived here, which is nothing that the sender can say. */
static bool has_room(const struct log_area *area, enum log_ring_name name)
{
    const struct log_ring *ring = &area->rings[name];
    const struct log_slot *oldest = log_ring_at(ring, ring->first);
    return ring->end < log_ring_room(name) || !oldest ||
           excess((uint64_t)wall_clock_ms(), log_number(oldest->written_ms)) >=
               (name == RING_KEPT_COPIES ? LOG_KEPT_MS : RECENT_COPY_MS);
}

enum log_receipt log_take_copy(struct log_area *area, const char *text)
{
    struct log_entry entry = {0};
    const size_t length = text ? strlen(text) / 2 : 0;
    if (length <= offsetof(struct log_entry, event) || length > sizeof entry ||
        !hex_decode(text, &entry, length))
        return COPY_MALFORMED;
    const enum log_ring_name name = entry.recent ? RING_RECENT_COPIES : RING_KEPT_COPIES;
    if (entry.origin == area->head.origin || holds(&area->rings[name], &entry))
        return COPY_KNOWN;
    if (!has_room(area, name))
        return entry.recent ? COPY_NO_ROOM_FOR_RECENT : COPY_NO_ROOM;
    log_area_add(area, name, &entry);
    return COPY_TAKEN;
}
