/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/keyring.h"

#include "crypto/cipher.h"
#include "crypto/hmac.h"
#include "crypto/secret.h"

#include <errno.h>
#include <string.h>

#define MAC_KEY_LABEL "redoubt mac key"

struct keyring {
    uint8_t volume_id[VOLUME_ID_BYTES];
    uint8_t master[MASTER_KEY_BYTES];
    uint8_t mac_root[HASH_BYTES]; /* each label's key derives from this */
};

static int keyring_new(struct keyring **keyring)
{
    int error = crypto_init();
    if (error)
        return error;
    *keyring = secret_alloc(sizeof **keyring);
    return *keyring ? 0 : -ENOMEM;
}

static void derive_mac_root(struct keyring *keyring)
{
    hmac_derive(keyring->master, MAC_KEY_LABEL, keyring->volume_id, VOLUME_ID_BYTES,
                keyring->mac_root);
    secret_wipe_traces();
}

int keyring_generate(struct keyring **keyring)
{
    struct keyring *made;
    int error = keyring_new(&made);
    if (error)
        return error;
    error = random_bytes(made->volume_id, VOLUME_ID_BYTES);
    if (!error)
        error = random_bytes(made->master, MASTER_KEY_BYTES);
    if (error) {
        keyring_free(made);
        return error;
    }
    derive_mac_root(made);
    *keyring = made;
    return 0;
}

int keyring_import(const uint8_t volume_id[VOLUME_ID_BYTES], const uint8_t master[MASTER_KEY_BYTES],
                   struct keyring **keyring)
{
    int error = keyring_new(keyring);
    if (error)
        return error;
    memcpy((*keyring)->volume_id, volume_id, VOLUME_ID_BYTES);
    memcpy((*keyring)->master, master, MASTER_KEY_BYTES);
    derive_mac_root(*keyring);
    return 0;
}

void keyring_free(struct keyring *keyring)
{
    secret_free(keyring);
}

const uint8_t *keyring_volume_id(const struct keyring *keyring)
{
    return keyring->volume_id;
}

const uint8_t *keyring_master(const struct keyring *keyring)
{
    return keyring->master;
}

int keyring_mac(const struct keyring *keyring, const char *label, const void *data, size_t length,
                uint8_t out[HASH_BYTES])
{
    uint8_t key[HASH_BYTES];
    hmac_derive(keyring->mac_root, label, NULL, 0, key);
    hmac_sha256(key, NULL, 0, data, length, out);
    explicit_bzero(key, sizeof key);
    secret_wipe_shallow_traces();
    return 0;
}
