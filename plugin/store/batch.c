/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/batch.h"

#define MAC_LABEL "redoubt journal batch"
#define ENTRY_HEADER_BYTES ((size_t)32)
#define ENTRY_POINTER_BYTES (SEAL_BYTES + 8)
#define ENTRY_LEASE_BYTES ((size_t)16)
#define FLAG_DATA_SYNCED 1U

enum batch_field {
    AT_SEED = 32,
    AT_SEQUENCE = 64,
    AT_LENGTH = 72,
    AT_FLAGS = 76,
};

enum entry_type {
    ENTRY_BLOCKS = 1,
    ENTRY_HOLES,
    ENTRY_LEASE,
};

static int compute_mac(const uint8_t *pages, const struct batch *batch,
                       const struct keyring *keyring, uint8_t mac[HASH_BYTES])
{
    return keyring_mac(keyring, MAC_LABEL, pages + AT_SEED,
                       BATCH_HEADER_BYTES - AT_SEED + batch->entry_bytes, mac);
}

int batch_sign(uint8_t *pages, const struct batch *batch, const uint8_t seed[JOURNAL_SEED_BYTES],
               const struct keyring *keyring)
{
    const size_t length = BATCH_HEADER_BYTES + batch->entry_bytes;
    memcpy(pages + AT_SEED, seed, JOURNAL_SEED_BYTES);
    put_le64(pages + AT_SEQUENCE, batch->sequence);
    put_le32(pages + AT_LENGTH, batch->entry_bytes);
    put_le32(pages + AT_FLAGS, batch->data_synced ? FLAG_DATA_SYNCED : 0);
    memset(pages + length, 0, batch_pages(batch->entry_bytes) * PAGE_BYTES - length);
    return compute_mac(pages, batch, keyring, pages);
}

bool batch_peek(const uint8_t *page, const uint8_t seed[JOURNAL_SEED_BYTES], struct batch *batch)
{
    batch->sequence = get_le64(page + AT_SEQUENCE);
    batch->entry_bytes = get_le32(page + AT_LENGTH);
    batch->data_synced = get_le32(page + AT_FLAGS) & FLAG_DATA_SYNCED;
    return memcmp(page + AT_SEED, seed, JOURNAL_SEED_BYTES) == 0;
}

bool batch_is_authentic(const uint8_t *pages, uint64_t page_count, const struct batch *batch,
                        const struct keyring *keyring)
{
    uint8_t mac[HASH_BYTES];
    return batch_pages(batch->entry_bytes) <= page_count &&
           compute_mac(pages, batch, keyring, mac) == 0 && hash_equal(mac, pages);
}

size_t entry_bytes(const struct entry *entry)
{
    if (entry->sets_lease)
        return ENTRY_HEADER_BYTES + ENTRY_LEASE_BYTES;
    return ENTRY_HEADER_BYTES + (entry->holes ? 0 : entry->count * ENTRY_POINTER_BYTES);
}

void entry_encode(const struct entry *entry, const struct pointer *pointers, uint8_t *out)
{
    put_le64(out, entry->serial);
    put_le64(out + 8, entry->generation);
    put_le64(out + 16, entry->block);
    put_le32(out + 24, entry->count);
    if (entry->sets_lease) {
        put_le32(out + 28, ENTRY_LEASE);
        put_le64(out + ENTRY_HEADER_BYTES, entry->lease.writer);
        put_le64(out + ENTRY_HEADER_BYTES + 8, entry->lease.mark);
        return;
    }
    put_le32(out + 28, entry->holes ? ENTRY_HOLES : ENTRY_BLOCKS);
    for (size_t i = 0; !entry->holes && i < entry->count; i++) {
        uint8_t *at = out + ENTRY_HEADER_BYTES + i * ENTRY_POINTER_BYTES;
        seal_encode(&pointers[i].seal, at);
        put_le64(at + SEAL_BYTES, pointers[i].sector);
    }
}

static bool decode_lease(struct entry *entry, size_t length)
{
    if (entry->block || entry->count || entry_bytes(entry) > length)
        return false;
    entry->lease = (struct lease){get_le64(entry->stored), get_le64(entry->stored + 8)};
    return true;
}

bool entry_decode(const uint8_t *in, size_t length, struct entry *entry)
{
    if (length < ENTRY_HEADER_BYTES)
        return false;
    const uint32_t type = get_le32(in + 28);
    *entry = (struct entry){
        .serial = get_le64(in),
        .generation = get_le64(in + 8),
        .block = get_le64(in + 16),
        .count = get_le32(in + 24),
        .holes = type == ENTRY_HOLES,
        .stored = in + ENTRY_HEADER_BYTES,
        .sets_lease = type == ENTRY_LEASE,
    };
    if (entry->sets_lease)
        return decode_lease(entry, length);
    return (entry->holes || (type == ENTRY_BLOCKS && entry->count <= ENTRY_BLOCKS_MAX)) &&
           entry->count > 0 && entry->block < VOLUME_BLOCKS_MAX &&
           entry->count <= VOLUME_BLOCKS_MAX - entry->block && entry_bytes(entry) <= length;
}

bool entry_pointers(const struct entry *entry, struct pointer pointers[ENTRY_BLOCKS_MAX])
{
    for (size_t i = 0; i < entry->count; i++) {
        const uint8_t *at = entry->stored + i * ENTRY_POINTER_BYTES;
        pointers[i] = (struct pointer){.sector = get_le64(at + SEAL_BYTES)};
        seal_decode(at, &pointers[i].seal);
        if (!pointer_is_valid(&pointers[i]))
            return false;
    }
    return true;
}

size_t ring_runs(const struct geometry *geometry, uint64_t position, uint64_t pages,
                 uint8_t *buffer, struct io_run runs[2])
{
    const uint64_t first = position % geometry->journal_pages;
    const uint64_t before_end = min_u64(pages, geometry->journal_pages - first);
    runs[0] = (struct io_run){JOURNAL_OFFSET + first * PAGE_BYTES, before_end * PAGE_BYTES, buffer};
    runs[1] = (struct io_run){JOURNAL_OFFSET, (pages - before_end) * PAGE_BYTES,
                              buffer + before_end * PAGE_BYTES};
    return pages > before_end ? 2 : 1;
}
