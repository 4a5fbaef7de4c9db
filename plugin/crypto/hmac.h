/* SPDX-License-Identifier: BSD-3-Clause */
/* HMAC-SHA-256 and the key derivation built on it. Private to this layer and its tests. */
#ifndef REDOUBT_CRYPTO_HMAC_H
#define REDOUBT_CRYPTO_HMAC_H

#include "crypto/hash.h"

/*
 * Of `head` followed by `body`. Allocates nothing and takes no lock. Both calls leave traces of the
 * key, which the caller wipes once it is done: see secret_wipe_shallow_traces.
 */
void hmac_sha256(const uint8_t key[HASH_BYTES], const void *head, size_t head_length,
                 const void *body, size_t body_length, uint8_t out[HASH_BYTES]);

/* The HMAC of the label, its terminating NUL and the context. */
void hmac_derive(const uint8_t key[HASH_BYTES], const char *label, const void *context,
                 size_t context_length, uint8_t out[HASH_BYTES]);

#endif
