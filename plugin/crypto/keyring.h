/* SPDX-License-Identifier: BSD-3-Clause */
/* A volume's master key, bound to its id and held in secret memory. Thread-safe. */
#ifndef REDOUBT_CRYPTO_KEYRING_H
#define REDOUBT_CRYPTO_KEYRING_H

#include "crypto/hash.h"

#define VOLUME_ID_BYTES 16
#define MASTER_KEY_BYTES 32

struct keyring;

/* A random master key under a random volume id. */
int keyring_generate(struct keyring **keyring);
int keyring_import(const uint8_t volume_id[VOLUME_ID_BYTES], const uint8_t master[MASTER_KEY_BYTES],
                   struct keyring **keyring);
void keyring_free(struct keyring *keyring); /* wipes it; takes NULL */

const uint8_t *keyring_volume_id(const struct keyring *keyring);

/* For wrapping it or handing it to a server. Copy it to secret memory only. */
const uint8_t *keyring_master(const struct keyring *keyring);

/* HMAC-SHA-256 of the data under a key derived for `label` alone; 0 or -errno. */
int keyring_mac(const struct keyring *keyring, const char *label, const void *data, size_t length,
                uint8_t out[HASH_BYTES]);

#endif
