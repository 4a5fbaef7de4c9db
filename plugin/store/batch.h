/* SPDX-License-Identifier: BSD-3-Clause */
/* The journal's bytes: batches of entries, each entry a change to one head. */
#ifndef REDOUBT_STORE_BATCH_H
#define REDOUBT_STORE_BATCH_H

#include "store/api/versions.h"
#include "store/superblock.h"

#define BATCH_HEADER_BYTES ((size_t)80)
#define ENTRY_BLOCKS_MAX 256U

struct batch {
    uint64_t sequence;
    uint32_t entry_bytes;
    bool data_synced; /* its blocks were durable before it was written */
};

struct entry {
    uint64_t serial;
    uint64_t generation;
    uint64_t block;
    uint32_t count;
    bool holes;            /* a range of holes, which needs no pointers */
    const uint8_t *stored; /* when decoded: its pointers */
    bool sets_lease;       /* and has no blocks */
    struct lease lease;
};

static inline uint64_t batch_pages(uint64_t entry_bytes)
{
    return divide_up(BATCH_HEADER_BYTES + entry_bytes, PAGE_BYTES);
}

/* Puts header, MAC and padding around the entries, which are in place. */
int batch_sign(uint8_t *pages, const struct batch *batch, const uint8_t seed[JOURNAL_SEED_BYTES],
               const struct keyring *keyring);

/* Whether the page claims to start a batch of this chain. Nothing is authenticated yet. */
bool batch_peek(const uint8_t *page, const uint8_t seed[JOURNAL_SEED_BYTES], struct batch *batch);
bool batch_is_authentic(const uint8_t *pages, uint64_t page_count, const struct batch *batch,
                        const struct keyring *keyring);

size_t entry_bytes(const struct entry *entry);
void entry_encode(const struct entry *entry, const struct pointer *pointers, uint8_t *out);
/* False if it is malformed or longer than `length`. */
bool entry_decode(const uint8_t *in, size_t length, struct entry *entry);
bool entry_pointers(const struct entry *entry, struct pointer pointers[ENTRY_BLOCKS_MAX]);

/* The one or two runs that hold `pages` pages of the ring from `position` on. Returns how many. */
size_t ring_runs(const struct geometry *geometry, uint64_t position, uint64_t pages,
                 uint8_t *buffer, struct io_run runs[2]);

#endif
