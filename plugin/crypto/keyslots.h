/* SPDX-License-Identifier: BSD-3-Clause */
/* Key slots: the master key wrapped under up to eight passphrases. */
#ifndef REDOUBT_CRYPTO_KEYSLOTS_H
#define REDOUBT_CRYPTO_KEYSLOTS_H

#include "crypto/kdf.h"
#include "crypto/keyring.h"
#include "crypto/passphrase.h"

#define KEYSLOT_COUNT 8
#define KEYSLOT_BYTES 128

/* In their stored form, which only this layer interprets. An unused slot is all zeros. */
struct keyslots {
    uint8_t slot[KEYSLOT_COUNT][KEYSLOT_BYTES];
};

enum keyslot_kind {
    KEYSLOT_UNUSED,
    KEYSLOT_PASSPHRASE, /* or a key file */
    KEYSLOT_RECOVERY,
    KEYSLOT_UNREADABLE, /* damaged, or made by a newer version */
};

/* Not authenticated until the slot has been opened. */
struct keyslot_info {
    enum keyslot_kind kind;
    struct kdf_cost cost;
    int64_t created; /* seconds since 1970, UTC */
};

void keyslots_describe(const struct keyslots *keyslots, unsigned index, struct keyslot_info *info);

/* How many slots hold a passphrase or a recovery key. */
unsigned keyslots_usable(const struct keyslots *keyslots);

/*
 * Fills the first unused slot, proves that it opens, and returns its index. -EXFULL if none is
 * unused; otherwise fails as kdf_derive does. A failure changes nothing.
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
int keyslots_unlock(const struct keyslots *keyslots, const uint8_t volume_id[VOLUME_ID_BYTES],
                    const struct passphrase *passphrase, struct keyring **keyring,
                    uint64_t *memory_needed);

#endif
