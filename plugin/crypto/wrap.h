/* SPDX-License-Identifier: BSD-3-Clause */
/* One master key sealed under another key. Private to this layer and its tests. */
#ifndef REDOUBT_CRYPTO_WRAP_H
#define REDOUBT_CRYPTO_WRAP_H

#include "crypto/keyring.h"
#include "crypto/primitive.h"

struct wrapped_key {
    uint8_t sealed[MASTER_KEY_BYTES];
    uint8_t tag[PRIMITIVE_TAG_BYTES];
};

struct wrapper {
    const uint8_t *key;   /* HASH_BYTES */
    const uint8_t *nonce; /* NULL for zeros, where the key never wraps anything else */
    const void *associated;
    size_t associated_length;
};

int wrap_key(const struct wrapper *wrapper, const uint8_t master[MASTER_KEY_BYTES],
             struct wrapped_key *wrapped);
/* -EBADMSG if the tag does not hold. */
int unwrap_key(const struct wrapper *wrapper, const struct wrapped_key *wrapped,
               uint8_t master[MASTER_KEY_BYTES]);

#endif
