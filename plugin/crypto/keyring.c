/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/keyring.h"

#include "common/bytes.h"
#include "crypto/cipher.h"
#include "crypto/hmac.h"
#include "crypto/secret.h"

#include <assert.h>
#include <errno.h>
#include <string.h>

#define MAC_KEY_LABEL "redoubt mac key"

struct keyring {
    uint8_t volume_id[VOLUME_ID_BYTES];
    uint8_t mac_root[HASH_BYTES]; /* of the current key; each label's key derives from this */
    struct slot_half presented;
    unsigned count, room;
    struct master_key keys[];
};

static size_t keyring_bytes(unsigned keys)
{
    return sizeof(struct keyring) + keys * sizeof(struct master_key);
}

static void derive_mac_root(const struct keyring *keyring, const struct master_key *key,
                            uint8_t root[HASH_BYTES])
{
    hmac_derive(key->bytes, MAC_KEY_LABEL, keyring->volume_id, VOLUME_ID_BYTES, root);
}

int keyring_import(const uint8_t volume_id[VOLUME_ID_BYTES], const struct key_token *token,
                   struct keyring **keyring)
{
    int error = crypto_init();
    if (error)
        return error;
    struct keyring *made = secret_alloc(keyring_bytes(1));
    if (!made)
        return -ENOMEM;
    memcpy(made->volume_id, volume_id, VOLUME_ID_BYTES);
    made->presented = token->presented;
    made->count = made->room = 1;
    memcpy(made->keys[0].bytes, token->master, MASTER_KEY_BYTES);
    made->keys[0].epoch = token->epoch;
    made->keys[0].retired_ms = NOT_RETIRED;
    derive_mac_root(made, made->keys, made->mac_root);
    secret_wipe_traces();
    *keyring = made;
    return 0;
}

void keyring_export(const struct keyring *keyring, struct key_token *token)
{
    memcpy(token->master, keyring->keys[0].bytes, MASTER_KEY_BYTES);
    token->epoch = keyring->keys[0].epoch;
    token->presented = keyring->presented;
}

static int generate(const uint8_t volume_id[VOLUME_ID_BYTES], uint32_t epoch,
                    struct keyring **keyring)
{
    struct key_token *token = secret_alloc(sizeof *token);
    if (!token)
        return -ENOMEM;
    token->epoch = epoch;
    int error =
        random_bytes(token->master, MASTER_KEY_BYTES) ?: keyring_import(volume_id, token, keyring);
    secret_free(token);
    return error;
}

int keyring_generate(struct keyring **keyring)
{
    uint8_t volume_id[VOLUME_ID_BYTES];
    return random_bytes(volume_id, sizeof volume_id) ?: generate(volume_id, 0, keyring);
}

int keyring_generate_next(const struct keyring *keyring, struct keyring **next)
{
    uint32_t epoch = 0;
    int error = 0;
    while (!error && (epoch == 0 || keyring_find(keyring, epoch)))
        error = random_bytes(&epoch, sizeof epoch);
    struct keyring *alone = NULL;
    if (!error)
        error = generate(keyring->volume_id, epoch, &alone);
    if (!error)
        error = keyring_join(alone, keyring, 0, next);
    keyring_free(alone);
    return error;
}

int keyring_copy(const struct keyring *keyring, unsigned more, struct keyring **copy)
{
    *copy = secret_alloc(keyring_bytes(keyring->count + more));
    if (!*copy)
        return -ENOMEM;
    memcpy(*copy, keyring, keyring_bytes(keyring->count));
    (*copy)->room = keyring->count + more;
    secret_wipe_shallow_traces();
    return 0;
}

static unsigned index_of(const struct keyring *keyring, uint32_t epoch)
{
    unsigned index = 0;
    while (index < keyring->count && keyring->keys[index].epoch != epoch)
        index++;
    return index;
}

static void admit(struct keyring *keyring, const struct master_key *key, int64_t retired_ms)
{
    struct master_key *place = &keyring->keys[index_of(keyring, key->epoch)];
    if (place == &keyring->keys[keyring->count]) {
        assert(keyring->count < keyring->room);
        keyring->count++;
        *place = *key;
        place->retired_ms = retired_ms;
    }
    if (secret_equal(place->bytes, key->bytes, MASTER_KEY_BYTES) && place->retired_ms < retired_ms)
        place->retired_ms = retired_ms;
    secret_wipe_shallow_traces();
}

void keyring_admit(struct keyring *keyring, const struct master_key *key)
{
    admit(keyring, key, key->retired_ms);
}

void keyring_prolong(struct keyring *keyring, uint32_t epoch, int64_t retired_ms)
{
    admit(keyring, keyring_find(keyring, epoch), retired_ms);
}

int keyring_join(const struct keyring *keyring, const struct keyring *earlier, int64_t retired_ms,
                 struct keyring **joined)
{
    const int error = keyring_copy(keyring, earlier->count, joined);
    for (const struct master_key *key = earlier->keys;
         !error && key < earlier->keys + earlier->count; key++)
        admit(*joined, key, key->retired_ms < retired_ms ? key->retired_ms : retired_ms);
    return error;
}

void keyring_free(struct keyring *keyring)
{
    secret_free(keyring);
}

const uint8_t *keyring_volume_id(const struct keyring *keyring)
{
    return keyring->volume_id;
}

const struct slot_half *keyring_presented(const struct keyring *keyring)
{
    return all_zero(&keyring->presented, sizeof keyring->presented) ? NULL : &keyring->presented;
}

const struct master_key *keyring_at(const struct keyring *keyring, unsigned index)
{
    return index < keyring->count ? &keyring->keys[index] : NULL;
}

const struct master_key *keyring_find(const struct keyring *keyring, uint32_t epoch)
{
    return keyring_at(keyring, index_of(keyring, epoch));
}

const struct master_key *keyring_current(const struct keyring *keyring)
{
    return keyring->keys;
}

bool keyring_holds(const struct keyring *keyring, const struct master_key *key)
{
    const struct master_key *found = keyring_find(keyring, key->epoch);
    return found && secret_equal(found->bytes, key->bytes, MASTER_KEY_BYTES);
}

int keyring_mac_at(const struct keyring *keyring, uint32_t epoch, const char *label,
                   const void *data, size_t length, uint8_t out[HASH_BYTES])
{
    const struct master_key *master = keyring_find(keyring, epoch);
    if (!master)
        return -ENOKEY;
    uint8_t root[HASH_BYTES], key[HASH_BYTES];
    if (master != keyring->keys)
        derive_mac_root(keyring, master, root);
    hmac_derive(master == keyring->keys ? keyring->mac_root : root, label, NULL, 0, key);
    hmac_sha256(key, NULL, 0, data, length, out);
    explicit_bzero(root, sizeof root);
    explicit_bzero(key, sizeof key);
    secret_wipe_shallow_traces();
    return 0;
}

int keyring_mac(const struct keyring *keyring, const char *label, const void *data, size_t length,
                uint8_t out[HASH_BYTES])
{
    return keyring_mac_at(keyring, keyring->keys[0].epoch, label, data, length, out);
}
