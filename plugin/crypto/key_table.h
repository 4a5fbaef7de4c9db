/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The key table: each slot's public half, and the current master key sealed to it. See
 * docs/internals/rotation.md. The calls that change it give -EILSEQ unless it is authentic.
 */
#ifndef REDOUBT_CRYPTO_KEY_TABLE_H
#define REDOUBT_CRYPTO_KEY_TABLE_H

#include "crypto/keyslots.h"

struct key_table_info {
    uint32_t epoch;
    int64_t rotated_ms; /* by the wall clock; 0 if never */
    bool rotation_owed; /* a key has gone that still opens new data */
};

void key_table_describe(const struct key_table *table, struct key_table_info *info);

/* The entry for that slot, if it has one. `half` may be NULL. */
bool key_table_half(const struct keyslots *keyslots, unsigned index, struct slot_half *half);
void key_table_name_slot(const uint8_t slot[KEYSLOT_BYTES], uint8_t name[SLOT_NAME_BYTES]);

/* Whether it is empty, or its MAC holds under the keyring's key of the table's epoch. */
bool key_table_authentic(const struct key_table *table, const struct keyring *keyring);

/* The key of the table's epoch, as that slot's secret gets it. -EKEYREVOKED if it is shut out. */
int key_table_open(const struct key_table *table, const struct slot_key *opened,
                   struct keyring **keyring);

/* Makes it one of the current epoch without entries. */
int key_table_empty(struct key_table *table, const struct keyring *keyring);

/* Forgets the slots that are gone, and enters `half` unless it is NULL or of no slot. */
int key_table_update(struct keyslots *keyslots, const struct keyring *keyring,
                     const struct slot_half *half);

int key_table_owe_rotation(struct key_table *table, const struct keyring *keyring);

/*
 * Hands the keyring's current key to all slots, and clears those that were shut out. -ENOLINK if
 * one lacks its half, or the keyring lacks its key. A failure changes nothing.
 */
int key_table_rotate(struct keyslots *keyslots, const struct keyring *keyring, int64_t now_ms);

#endif
