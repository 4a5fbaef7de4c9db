/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * master key --(volume id, cipher, epoch, salt)--> subkey, which keys an AEAD directly. A cipher
 * without a tag of its own goes on: subkey --(nonce)--> a cipher key and a MAC key for one block.
 */
#include "crypto/seal.h"

#include "crypto/hmac.h"
#include "crypto/primitive.h"
#include "crypto/secret.h"

#include <endian.h>
#include <errno.h>
#include <string.h>

#define SUBKEY_LABEL "redoubt subkey"
#define CIPHER_KEY_LABEL "redoubt block cipher key"
#define TWEAK_KEY_LABEL "redoubt block tweak key"
#define MAC_KEY_LABEL "redoubt block mac key"

#define SUBKEYS_PER_CIPHER 3

_Static_assert(SEAL_NONCE_BYTES == PRIMITIVE_NONCE_BYTES, "a seal holds a primitive's nonce");
_Static_assert(SEAL_TAG_BYTES == PRIMITIVE_TAG_BYTES, "a seal holds a primitive's tag");

struct __attribute__((packed)) subkey_context {
    uint8_t volume_id[VOLUME_ID_BYTES];
    uint8_t cipher;
    uint32_t epoch;
    uint64_t salt;
};

struct __attribute__((packed)) associated_data {
    uint8_t volume_id[VOLUME_ID_BYTES];
    uint64_t block;
    uint32_t epoch;
    uint16_t length;
    uint8_t encoding;
    uint8_t cipher;
};

struct subkey {
    struct primitive primitive;
    uint32_t epoch;
    uint64_t salt;
    uint64_t last_used; /* 0 while it holds no key */
    uint8_t key[HASH_BYTES];
};

struct sealer {
    const struct keyring *keyring;
    uint64_t uses;

    /* Apart for each cipher, so that a volume of mixed ciphers rekeys handles but reopens none. */
    struct subkey subkeys[CIPHER_ID_END - 1][SUBKEYS_PER_CIPHER];

    /* For encrypt-then-MAC, of the block in hand. */
    uint8_t cipher_key[CIPHER_SPEC_KEY_BYTES_MAX];
    uint8_t mac_key[HASH_BYTES];
};

/* Each key of encrypt-then-MAC serves one block, so tweak and counter need not vary. */
static const uint8_t zero_iv[PRIMITIVE_IV_BYTES];

int sealer_new(const struct keyring *keyring, struct sealer **sealer)
{
    *sealer = secret_alloc(sizeof **sealer);
    if (!*sealer)
        return -ENOMEM;
    (*sealer)->keyring = keyring;
    return 0;
}

void sealer_free(struct sealer *sealer)
{
    if (!sealer)
        return;
    for (size_t cipher = 0; cipher < cipher_count(); cipher++)
        for (size_t i = 0; i < SUBKEYS_PER_CIPHER; i++)
            primitive_close(&sealer->subkeys[cipher][i].primitive);
    secret_free(sealer);
}

uint32_t sealer_epoch(const struct sealer *sealer)
{
    return keyring_current(sealer->keyring)->epoch;
}

static bool needs_mac(const struct subkey *subkey)
{
    return subkey->primitive.spec->construction == CONSTRUCTION_ENCRYPT_THEN_MAC;
}

static int derive_subkey(const struct keyring *keyring, const struct seal *seal,
                         struct subkey *subkey)
{
    const struct master_key *master = keyring_find(keyring, seal->epoch);
    if (!master)
        return -ENOTSUP;
    int error = 0;
    subkey->last_used = 0;
    if (!subkey->primitive.handle)
        error = primitive_open(&subkey->primitive, cipher_spec_by_id(seal->cipher));
    if (error)
        return error;

    struct subkey_context context = {
        .cipher = seal->cipher,
        .epoch = htole32(seal->epoch),
        .salt = htole64(seal->salt),
    };
    memcpy(context.volume_id, keyring_volume_id(keyring), VOLUME_ID_BYTES);
    hmac_derive(master->bytes, SUBKEY_LABEL, &context, sizeof context, subkey->key);
    subkey->epoch = seal->epoch;
    subkey->salt = seal->salt;
    if (!needs_mac(subkey))
        error = primitive_set_key(&subkey->primitive, subkey->key);
    secret_wipe_shallow_traces();
    return error;
}

/* Finds the seal's subkey, or derives it in place of the one unused for longest. */
static int find_subkey(struct sealer *sealer, const struct seal *seal, struct subkey **found)
{
    if (!cipher_spec_by_id(seal->cipher))
        return -ENOTSUP;

    struct subkey *subkeys = sealer->subkeys[seal->cipher - 1];
    struct subkey *match = NULL;
    struct subkey *oldest = subkeys;
    for (struct subkey *each = subkeys; each < subkeys + SUBKEYS_PER_CIPHER; each++) {
        if (each->last_used && each->salt == seal->salt && each->epoch == seal->epoch)
            match = each;
        if (each->last_used < oldest->last_used)
            oldest = each;
    }
    if (!match) {
        int error = derive_subkey(sealer->keyring, seal, oldest);
        if (error)
            return error;
        match = oldest;
    }
    match->last_used = ++sealer->uses;
    *found = match;
    return 0;
}

static int derive_block_keys(struct sealer *sealer, struct subkey *subkey, const uint8_t *nonce)
{
    hmac_derive(subkey->key, MAC_KEY_LABEL, nonce, SEAL_NONCE_BYTES, sealer->mac_key);
    hmac_derive(subkey->key, CIPHER_KEY_LABEL, nonce, SEAL_NONCE_BYTES, sealer->cipher_key);
    if (subkey->primitive.spec->key_bytes > HASH_BYTES)
        hmac_derive(subkey->key, TWEAK_KEY_LABEL, nonce, SEAL_NONCE_BYTES,
                    sealer->cipher_key + HASH_BYTES);
    return primitive_set_key(&subkey->primitive, sealer->cipher_key);
}

static int encrypt_then_mac(struct sealer *sealer, struct subkey *subkey,
                            const struct message *message, uint8_t tag[SEAL_TAG_BYTES])
{
    int error = derive_block_keys(sealer, subkey, message->nonce);
    if (!error)
        error = primitive_crypt(&subkey->primitive, DIRECTION_ENCRYPT, zero_iv, message);
    if (!error) {
        uint8_t mac[HASH_BYTES];
        hmac_sha256(sealer->mac_key, message->associated, message->associated_length, message->out,
                    message->length, mac);
        memcpy(tag, mac, SEAL_TAG_BYTES);
    }
    secret_wipe_shallow_traces();
    return error;
}

static int verify_then_decrypt(struct sealer *sealer, struct subkey *subkey,
                               const struct message *message, const uint8_t tag[SEAL_TAG_BYTES])
{
    uint8_t mac[HASH_BYTES];
    int error = derive_block_keys(sealer, subkey, message->nonce);
    hmac_sha256(sealer->mac_key, message->associated, message->associated_length, message->in,
                message->length, mac);
    if (!error && !secret_equal(mac, tag, SEAL_TAG_BYTES))
        error = -EBADMSG;
    if (!error)
        error = primitive_crypt(&subkey->primitive, DIRECTION_DECRYPT, zero_iv, message);
    secret_wipe_shallow_traces();
    return error;
}

static struct associated_data associate(const struct sealer *sealer, const struct seal *seal,
                                        uint64_t block)
{
    struct associated_data data = {
        .block = htole64(block),
        .epoch = htole32(seal->epoch),
        .length = htole16(seal->length),
        .encoding = seal->encoding,
        .cipher = seal->cipher,
    };
    memcpy(data.volume_id, keyring_volume_id(sealer->keyring), VOLUME_ID_BYTES);
    return data;
}

static bool length_is_valid(const struct seal *seal)
{
    return seal->length >= SEAL_MIN_LENGTH && seal->length <= SEAL_MAX_LENGTH;
}

int sealer_seal(struct sealer *sealer, struct seal *seal, uint64_t block, const void *plain,
                void *sealed)
{
    if (!length_is_valid(seal))
        return -EINVAL;
    struct subkey *subkey;
    int error = find_subkey(sealer, seal, &subkey);
    if (error)
        return error;

    struct associated_data data = associate(sealer, seal, block);
    struct message message = {seal->nonce, &data, sizeof data, plain, sealed, seal->length};
    error = needs_mac(subkey) ? encrypt_then_mac(sealer, subkey, &message, seal->tag)
                              : primitive_seal(&subkey->primitive, &message, seal->tag);
    if (!error)
        seal->checksum = hash_checksum(sealed, seal->length);
    return error;
}

int sealer_open(struct sealer *sealer, const struct seal *seal, uint64_t block, const void *sealed,
                void *plain)
{
    if (!length_is_valid(seal))
        return -EINVAL;
    struct subkey *subkey;
    int error = find_subkey(sealer, seal, &subkey);
    if (error)
        return error;

    struct associated_data data = associate(sealer, seal, block);
    struct message message = {seal->nonce, &data, sizeof data, sealed, plain, seal->length};
    error = needs_mac(subkey) ? verify_then_decrypt(sealer, subkey, &message, seal->tag)
                              : primitive_unseal(&subkey->primitive, &message, seal->tag);
    if (error)
        memset(plain, 0, seal->length);
    return error;
}

/* As a big-endian number, which wraps around. */
void seal_next_nonce(uint8_t nonce[SEAL_NONCE_BYTES])
{
    for (size_t i = SEAL_NONCE_BYTES; i-- > 0;)
        if (++nonce[i] != 0)
            return;
}
