/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One cipher of the table exactly as its standard defines it, behind one calling sequence that
 * hides what each libgcrypt mode demands. Private to this layer and its tests.
 */
#ifndef REDOUBT_CRYPTO_PRIMITIVE_H
#define REDOUBT_CRYPTO_PRIMITIVE_H

#include "crypto/cipher_spec.h"

#include <gcrypt.h>

#define PRIMITIVE_NONCE_BYTES 12
#define PRIMITIVE_TAG_BYTES 16
#define PRIMITIVE_IV_BYTES 16

/* All zeros while closed. */
struct primitive {
    const struct cipher_spec *spec;
    gcry_cipher_hd_t handle;
};

struct message {
    const uint8_t *nonce; /* PRIMITIVE_NONCE_BYTES */
    const void *associated;
    size_t associated_length;
    const void *in;
    void *out;
    size_t length;
};

/* -ENOTSUP if it is unavailable here. Allocates and takes a global lock: keep it open. */
int primitive_open(struct primitive *primitive, const struct cipher_spec *spec);
void primitive_close(struct primitive *primitive); /* wipes the key schedule */

/* Takes spec->key_bytes. */
int primitive_set_key(struct primitive *primitive, const uint8_t *key);

/* For a cipher with a tag of its own. After -EBADMSG, `out` holds what must not be used. */
int primitive_seal(struct primitive *primitive, const struct message *message,
                   uint8_t tag[PRIMITIVE_TAG_BYTES]);
int primitive_unseal(struct primitive *primitive, const struct message *message,
                     const uint8_t tag[PRIMITIVE_TAG_BYTES]);

enum direction {
    DIRECTION_ENCRYPT,
    DIRECTION_DECRYPT,
};

/*
 * For the others, which need a new key for each message and ignore its nonce and associated data.
 * The first cipher block of `iv` is the tweak or the counter; RC4 has neither.
 */
int primitive_crypt(struct primitive *primitive, enum direction direction,
                    const uint8_t iv[PRIMITIVE_IV_BYTES], const struct message *message);

#endif
