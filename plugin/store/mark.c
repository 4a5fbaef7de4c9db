/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/mark.h"

#define CHECKSUM_LABEL "redoubt mended node checksum"
#define MAC_LABEL "redoubt mended node"
#define MARK_BYTES ((size_t)2 * HASH_BYTES)
#define SECTOR_TOP_BYTE 55
#define REF_SPARE_BYTES_AT 120

static size_t mark_offset(unsigned level, size_t index)
{
    return level == 0 ? index * POINTER_BYTES + SECTOR_TOP_BYTE
                      : index / 2 * REF_BYTES + REF_SPARE_BYTES_AT + index % 2;
}

void mark_remove(uint8_t *page, unsigned level)
{
    for (size_t i = 0; i < MARK_BYTES; i++)
        page[mark_offset(level, i)] = 0;
}

static int compute(const struct ref *ref, const struct ref *actual, const struct keyring *keyring,
                   unsigned key_index, uint8_t mark[MARK_BYTES])
{
    uint8_t hashes[2 * HASH_BYTES];
    memcpy(hashes, ref->local_hash, HASH_BYTES);
    memcpy(hashes + HASH_BYTES, actual->local_hash, HASH_BYTES);
    memset(mark, 0, MARK_BYTES);
    hash_labelled(CHECKSUM_LABEL, hashes, sizeof hashes, mark);
    return keyring ? keyring_mac_at(keyring, keyring_at(keyring, key_index)->epoch, MAC_LABEL,
                                    hashes, sizeof hashes, mark + HASH_BYTES)
                   : 0;
}

int mark_put(uint8_t *page, unsigned level, const struct ref *ref, const struct keyring *keyring)
{
    uint8_t mark[MARK_BYTES];
    struct ref actual;
    mark_remove(page, level);
    node_hash(TREE_MAP, level, page, &actual);
    if (hash_equal(actual.local_hash, ref->local_hash))
        return 0;
    const int error = compute(ref, &actual, keyring, 0, mark);
    for (size_t i = 0; !error && i < MARK_BYTES; i++)
        page[mark_offset(level, i)] = mark[i];
    return error;
}

bool mark_holds(const uint8_t *page, unsigned level, const struct ref *ref,
                const struct keyring *keyring)
{
    uint8_t found[MARK_BYTES], wanted[MARK_BYTES], bare[PAGE_BYTES];
    struct ref actual;
    for (size_t i = 0; i < MARK_BYTES; i++)
        found[i] = page[mark_offset(level, i)];
    if (all_zero(found, MARK_BYTES))
        return false;
    memcpy(bare, page, PAGE_BYTES);
    mark_remove(bare, level);
    node_hash(TREE_MAP, level, bare, &actual);
    if (!hash_equal(actual.digest, ref->digest) || !node_matches(TREE_MAP, level, bare, &actual) ||
        compute(ref, &actual, NULL, 0, wanted) != 0 || !hash_equal(found, wanted))
        return false;
    /* A mark has no room for an epoch, and may be older than a rotation. */
    for (unsigned i = 0; keyring && keyring_at(keyring, i); i++)
        if (compute(ref, &actual, keyring, i, wanted) == 0 &&
            hash_equal(found + HASH_BYTES, wanted + HASH_BYTES))
            return true;
    return !keyring;
}
