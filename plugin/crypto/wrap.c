/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/wrap.h"

/* The one AEAD that libgcrypt both approves and runs in FIPS mode. */
static const struct cipher_spec wrapping_spec = {
    .construction = CONSTRUCTION_AEAD,
    .algorithm = GCRY_CIPHER_AES256,
    .mode = GCRY_CIPHER_MODE_CCM,
    .key_bytes = HASH_BYTES,
};

static struct message message_of(const struct wrapper *wrapper, const uint8_t *in, uint8_t *out)
{
    static const uint8_t zeros[PRIMITIVE_NONCE_BYTES];
    return (struct message){
        .nonce = wrapper->nonce ?: zeros,
        .associated = wrapper->associated,
        .associated_length = wrapper->associated_length,
        .in = in,
        .out = out,
        .length = MASTER_KEY_BYTES,
    };
}

int wrap_key(const struct wrapper *wrapper, const uint8_t master[MASTER_KEY_BYTES],
             struct wrapped_key *wrapped)
{
    const struct message message = message_of(wrapper, master, wrapped->sealed);
    struct primitive cipher;
    const int error = primitive_open(&cipher, &wrapping_spec)
                          ?: primitive_set_key(&cipher, wrapper->key)
                                 ?: primitive_seal(&cipher, &message, wrapped->tag);
    primitive_close(&cipher);
    return error;
}

int unwrap_key(const struct wrapper *wrapper, const struct wrapped_key *wrapped,
               uint8_t master[MASTER_KEY_BYTES])
{
    const struct message message = message_of(wrapper, wrapped->sealed, master);
    struct primitive cipher;
    const int error = primitive_open(&cipher, &wrapping_spec)
                          ?: primitive_set_key(&cipher, wrapper->key)
                                 ?: primitive_unseal(&cipher, &message, wrapped->tag);
    primitive_close(&cipher);
    return error;
}
