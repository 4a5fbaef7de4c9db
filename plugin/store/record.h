/* SPDX-License-Identifier: BSD-3-Clause */
/* A catalog record: one version, in memory and as stored. */
#ifndef REDOUBT_STORE_RECORD_H
#define REDOUBT_STORE_RECORD_H

#include "store/api/transfer.h"

#define RECORD_BYTES ((size_t)512)

struct record {
    enum version_kind kind; /* 0 in a free slot */
    uint64_t serial;
    uint32_t parent; /* a slot, or SLOT_NONE */
    uint64_t generation;
    struct ref root;
    struct snapshot_record portable;
    struct version_notes notes;
    uint64_t arrived_ms;
    uint64_t locked_until_ms;
    uint64_t holds[VERSION_HOLDS_MAX];
    uint64_t changed_blocks;
    uint64_t changed_since; /* the generation from which a head counts them */
    uint64_t cursor;        /* of an incoming snapshot */
    struct lease lease;     /* stored only for a head or a clone */
};

static inline bool kind_is_head(enum version_kind kind)
{
    return kind == VERSION_HEAD || kind == VERSION_CLONE || kind == VERSION_INCOMING;
}

void record_encode(const struct record *record, uint8_t out[RECORD_BYTES]);
bool record_decode(const uint8_t in[RECORD_BYTES], struct record *record);

int snapshot_record_mac(const struct snapshot_record *record, const struct keyring *keyring,
                        uint8_t mac[HASH_BYTES]);

#endif
