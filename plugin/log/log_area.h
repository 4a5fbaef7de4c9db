/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The log on the disk: four rings of sealed slots, and a head that says where each ends. Slots are
 * synced before the head that counts them is written, so a ring is never shorter than its head
 * says. Sound slots that follow on are from an append that a crash cut short, and count too.
 * docs/internals/format-log.md has the bytes. Nothing here is thread-safe.
 */
#ifndef REDOUBT_LOG_LOG_AREA_H
#define REDOUBT_LOG_LOG_AREA_H

#include "common/units.h"
#include "io/io.h"
#include "log/log_entry.h"

#define LOG_KEPT_MS (370 * DAY_MS)
#define LOG_SEAL_BYTES 16
/* The most slots that may be written between two commits. So many of a ring's never count. */
#define LOG_BATCH_MAX 32

enum log_ring_name {
    RING_KEPT,
    RING_RECENT,
    RING_KEPT_COPIES,
    RING_RECENT_COPIES,
    RING_COUNT,
};

/* Both of these are as stored, with little-endian numbers. */
struct log_slot {
    uint8_t seal[LOG_SEAL_BYTES];
    uint8_t previous_seal[LOG_SEAL_BYTES];
    uint64_t position; /* counts up for ever */
    uint64_t written_ms;
    struct log_entry entry;
};

struct log_head {
    uint8_t checksum[HASH_BYTES];
    uint64_t writes;
    uint64_t origin;
    uint64_t number; /* of the newest entry of its own */
    uint64_t told;   /* the snapshotter has dealt with the entries up to this number */
    /* What has been recorded as log-damaged: so many faults of the rings, and this pin. */
    uint64_t faults, broken_pin;
    struct {
        uint64_t end;
        uint8_t seal[LOG_SEAL_BYTES];
    } rings[RING_COUNT];
    char policy[3920]; /* what the snapshotter last ran by, as JSON */
};

struct log_ring {
    struct log_slot *slots; /* NULL unless it was asked for */
    bool *sound;
    uint64_t capacity;
    uint64_t first, end; /* the positions that count */
    uint64_t committed;  /* the end before log_area_add */
    uint8_t last_seal[LOG_SEAL_BYTES];
};

struct log_area {
    struct io *io;
    struct log_head head;
    bool has_head;
    struct log_ring rings[RING_COUNT];
};

#define RINGS_OWN (1U << RING_KEPT | 1U << RING_RECENT)
#define RINGS_COPIED (1U << RING_KEPT_COPIES | 1U << RING_RECENT_COPIES)

/* Reads the head and those rings. What cannot be read is unsound. Free it also after a failure. */
int log_area_load(struct log_area *area, struct io *io, unsigned rings);
void log_area_free(struct log_area *area);

/* How many entries a ring holds. */
uint64_t log_ring_room(enum log_ring_name name);

/* NULL for a position that does not count, or whose slot is unsound. */
const struct log_slot *log_ring_at(const struct log_ring *ring, uint64_t position);

void log_area_add(struct log_area *area, enum log_ring_name name, const struct log_entry *entry);

/* Makes the added entries durable, and writes the head. -ENOSPC leaves a full host alone. */
int log_area_commit(struct log_area *area);

#endif
