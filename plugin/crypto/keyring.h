/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A volume's current master key and any retired ones, bound to its id and held in secret memory.
 * Thread-safe, but for the calls that change one. Each that makes one returns 0 or -errno.
 */
#ifndef REDOUBT_CRYPTO_KEYRING_H
#define REDOUBT_CRYPTO_KEYRING_H

#include "crypto/curve.h"
#include "crypto/hash.h"

#define VOLUME_ID_BYTES 16
#define MASTER_KEY_BYTES 32
#define SLOT_NAME_BYTES 16
#define NOT_RETIRED INT64_MAX

struct master_key {
    uint8_t bytes[MASTER_KEY_BYTES];
    uint32_t epoch;
    int64_t retired_ms; /* by the wall clock: it vouches for nothing that is dated later */
};

/* What lets a new master key be handed to a slot whose secret is elsewhere. */
struct slot_half {
    uint8_t name[SLOT_NAME_BYTES];
    uint8_t point[CURVE_BYTES];
};

/* A current key on its way from a command to a server. It belongs in secret memory. */
struct __attribute__((packed, may_alias)) key_token {
    uint8_t master[MASTER_KEY_BYTES];
    uint32_t epoch;
    struct slot_half presented; /* of the slot that gave the key, or zeros */
};

struct keyring;

/* A random master key of epoch 0, under a random volume id. */
int keyring_generate(struct keyring **keyring);
/* A random key of a random epoch as the current one, and behind it those of `keyring`. */
int keyring_generate_next(const struct keyring *keyring, struct keyring **next);

int keyring_import(const uint8_t volume_id[VOLUME_ID_BYTES], const struct key_token *token,
                   struct keyring **keyring);
void keyring_export(const struct keyring *keyring, struct key_token *token);

/* With room for keyring_admit to add so many `more` keys. */
int keyring_copy(const struct keyring *keyring, unsigned more, struct keyring **copy);
/* Adds a retired key, or puts off its retirement; but not if another key has that epoch. */
void keyring_admit(struct keyring *keyring, const struct master_key *key);
/* Puts off the retirement of a key that it holds. */
void keyring_prolong(struct keyring *keyring, uint32_t epoch, int64_t retired_ms);
/* A copy of `keyring` that admits all of `earlier`, as retired at `retired_ms` or before. */
int keyring_join(const struct keyring *keyring, const struct keyring *earlier, int64_t retired_ms,
                 struct keyring **joined);

void keyring_free(struct keyring *keyring); /* wipes it; takes NULL */

const uint8_t *keyring_volume_id(const struct keyring *keyring);
const struct slot_half *keyring_presented(const struct keyring *keyring); /* NULL if none was */

/* Each may give NULL. Copy a key to secret memory only. The current one comes first. */
const struct master_key *keyring_at(const struct keyring *keyring, unsigned index);
const struct master_key *keyring_find(const struct keyring *keyring, uint32_t epoch);
const struct master_key *keyring_current(const struct keyring *keyring);
bool keyring_holds(const struct keyring *keyring, const struct master_key *key);

/* HMAC-SHA-256 of the data under a key derived from the current one for `label` alone. */
int keyring_mac(const struct keyring *keyring, const char *label, const void *data, size_t length,
                uint8_t out[HASH_BYTES]);
/* The same from the key of any epoch; -ENOKEY if that is not on the keyring. */
int keyring_mac_at(const struct keyring *keyring, uint32_t epoch, const char *label,
                   const void *data, size_t length, uint8_t out[HASH_BYTES]);

#endif
