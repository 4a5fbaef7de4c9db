/* SPDX-License-Identifier: BSD-3-Clause */
/* The two kinds of pointer, to a block and to a node, in memory and as stored. */
#ifndef REDOUBT_STORE_API_POINTER_H
#define REDOUBT_STORE_API_POINTER_H

#include "crypto/cipher.h"
#include "crypto/seal.h"
#include "store/api/limits.h"

#define SEAL_BYTES ((size_t)48)
#define POINTER_BYTES ((size_t)64)
#define REF_BYTES ((size_t)128)

enum encoding {
    ENCODING_RAW,
    ENCODING_LZ4,
};

/* Points to a sealed block. All zeros in a hole. */
struct pointer {
    struct seal seal;
    uint64_t sector;
    uint64_t birth;
};

/* What a subtree amounts to. Each kind of tree gives the fields its own meaning. */
#define SUMMARY_FIELDS 4

/* Points to a node. All zeros for an empty subtree. */
struct ref {
    uint8_t digest[HASH_BYTES];     /* of the portable parts below */
    uint8_t local_hash[HASH_BYTES]; /* of the rest */
    uint64_t page[2];               /* the second is 0 for a node that is stored once */
    uint64_t birth;
    uint64_t summary[SUMMARY_FIELDS];
};

static inline bool seal_is_hole(const struct seal *seal)
{
    return seal->cipher == 0;
}

static inline uint64_t seal_sectors(const struct seal *seal)
{
    return (seal->length + SECTOR_BYTES - 1) / SECTOR_BYTES;
}

static inline bool ref_is_null(const struct ref *ref)
{
    return ref->page[0] == 0;
}

void seal_encode(const struct seal *seal, uint8_t out[SEAL_BYTES]);
void seal_decode(const uint8_t in[SEAL_BYTES], struct seal *seal);
/* A hole, or a block whose cipher id, encoding and length are within the format's bounds. */
bool seal_is_valid(const struct seal *seal);
bool seal_equal(const struct seal *a, const struct seal *b);

void pointer_encode(const struct pointer *pointer, uint8_t out[POINTER_BYTES]);
void pointer_decode(const uint8_t in[POINTER_BYTES], struct pointer *pointer);
bool pointer_is_valid(const struct pointer *pointer);

void ref_encode(const struct ref *ref, uint8_t out[REF_BYTES]);
void ref_decode(const uint8_t in[REF_BYTES], struct ref *ref);
bool ref_is_valid(const uint8_t stored[REF_BYTES]);

#endif
