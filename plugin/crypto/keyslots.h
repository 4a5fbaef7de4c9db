/* SPDX-License-Identifier: BSD-3-Clause */
/* Key slots: the master key wrapped under up to eight passphrases. */
#ifndef REDOUBT_CRYPTO_KEYSLOTS_H
#define REDOUBT_CRYPTO_KEYSLOTS_H

#include "crypto/kdf.h"
#include "crypto/keyring.h"
#include "crypto/passphrase.h"

#define KEYSLOT_COUNT 8
#define KEYSLOT_BYTES 128
#define KEY_TABLE_BYTES 848

struct key_table {
    uint8_t bytes[KEY_TABLE_BYTES];
};

/* In their stored form, which only this layer interprets. An unused slot is all zeros. */
struct keyslots {
    uint8_t slot[KEYSLOT_COUNT][KEYSLOT_BYTES];
    struct key_table table; /* see key_table.h */
};

enum keyslot_kind {
    KEYSLOT_UNUSED,
    KEYSLOT_PASSPHRASE, /* or a key file */
    KEYSLOT_RECOVERY,
    KEYSLOT_UNREADABLE, /* damaged, or made by a newer version */
};

enum keyslot_state {
    KEYSLOT_READY,
    KEYSLOT_LACKS_HALF, /* it opens the volume, but a rotation needs its secret presented first */
    KEYSLOT_SHUT_OUT,   /* it holds a retired key, and has no way to the current one */
};

/* Not authenticated until the slot has been opened. */
struct keyslot_info {
    enum keyslot_kind kind;
    enum keyslot_state state;
    uint32_t epoch;
    struct kdf_cost cost;
    int64_t created; /* seconds since 1970, UTC */
};

/* What a slot gives to its secret. In secret memory: release it with secret_free. */
struct slot_key {
    uint8_t volume_id[VOLUME_ID_BYTES];
    struct key_token own; /* the master key that it wraps, and its public half */
    uint8_t private_seed[CURVE_SEED_BYTES];
};

void keyslots_describe(const struct keyslots *keyslots, unsigned index, struct keyslot_info *info);

/* How many slots hold a passphrase or a recovery key, and are not shut out. */
unsigned keyslots_usable(const struct keyslots *keyslots);

/* Bit n is set if slot n holds a passphrase or a recovery key, and is in that state. */
unsigned keyslots_in_state(const struct keyslots *keyslots, enum keyslot_state state);

/* The index of the first slot with these contents, or KEYSLOT_COUNT. */
unsigned keyslots_find(const struct keyslots *keyslots, const uint8_t slot[KEYSLOT_BYTES]);

/*
 * Fills the first unused slot with the current key, proves that it opens, enters its half, and
 * returns its index. -EXFULL if none is unused; otherwise fails as kdf_derive and key_table_update
 * do. A failure changes nothing.
 */
int keyslots_add(struct keyslots *keyslots, const struct keyring *keyring,
                 const struct passphrase *passphrase, const struct kdf_cost *cost);

/* The same with a new random recovery key, which it hands back as printable text. */
int keyslots_add_recovery(struct keyslots *keyslots, const struct keyring *keyring,
                          struct passphrase **recovery_key);

/* Also the last usable one: whoever stores the result must check keyslots_usable. */
void keyslots_clear(struct keyslots *keyslots, unsigned index);

/*
 * Returns the index of a slot that the passphrase or recovery key opens, or:
 *   -EKEYREJECTED  it opens none
 *   -ENOMEM        it opens none of those tried, and one that needs `memory_needed` bytes was not
 *   -ENOKEY        no slot is usable
 */
int keyslots_open(const struct keyslots *keyslots, const uint8_t volume_id[VOLUME_ID_BYTES],
                  const struct passphrase *passphrase, struct slot_key **opened,
                  uint64_t *memory_needed);

/* The same, and on to the table's key. -EKEYREVOKED if it opens only slots that are shut out. */
int keyslots_unlock(const struct keyslots *keyslots, const uint8_t volume_id[VOLUME_ID_BYTES],
                    const struct passphrase *passphrase, struct keyring **keyring,
                    uint64_t *memory_needed);

#endif
