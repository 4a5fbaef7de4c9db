/* SPDX-License-Identifier: BSD-3-Clause */
/* Authenticated encryption of one block. */
#ifndef REDOUBT_CRYPTO_SEAL_H
#define REDOUBT_CRYPTO_SEAL_H

#include "crypto/keyring.h"

#define SEAL_NONCE_BYTES 12
#define SEAL_TAG_BYTES 16
#define SEAL_MIN_LENGTH 16
#define SEAL_MAX_LENGTH 4096

/* All that is needed to open a block, wherever it is stored: a pointer's portable part. */
struct seal {
    uint8_t cipher; /* 0 in a hole, where every field is 0 */
    uint8_t encoding;
    uint16_t length; /* of plaintext and ciphertext alike */
    uint32_t epoch;  /* which master key */
    uint64_t salt;
    uint8_t nonce[SEAL_NONCE_BYTES];
    uint32_t checksum; /* hash_checksum of the ciphertext */
    uint8_t tag[SEAL_TAG_BYTES];
};

/* Caches keyed cipher handles. For one thread at a time; the keyring must outlive it. */
struct sealer;

int sealer_new(const struct keyring *keyring, struct sealer **sealer);
void sealer_free(struct sealer *sealer); /* wipes every subkey; takes NULL */

uint32_t sealer_epoch(const struct sealer *sealer); /* that of its keyring's current key */

/* The caller sets all of `seal` but checksum and tag. The buffers must not overlap. */
int sealer_seal(struct sealer *sealer, struct seal *seal, uint64_t block, const void *plain,
                void *sealed);

/*
 * -EBADMSG if the tag does not hold, and then `plain` is zeroed. -ENOTSUP if the cipher or epoch
 * is unknown or unavailable here. The checksum is not looked at: the tag says more.
 */
int sealer_open(struct sealer *sealer, const struct seal *seal, uint64_t block, const void *sealed,
                void *plain);

/* Counts a nonce up by one, for the next block of the same request. */
void seal_next_nonce(uint8_t nonce[SEAL_NONCE_BYTES]);

#endif
