/* SPDX-License-Identifier: BSD-3-Clause */
/* How libgcrypt provides each cipher of the table. Private to this layer and its tests. */
#ifndef REDOUBT_CRYPTO_CIPHER_SPEC_H
#define REDOUBT_CRYPTO_CIPHER_SPEC_H

#include "crypto/cipher.h"

#define CIPHER_SPEC_KEY_BYTES_MAX 64

enum cipher_id {
    CIPHER_AES_256_OCB = 1,
    CIPHER_AES_256_GCM = 2,
    CIPHER_CHACHA20_POLY1305 = 3,
    CIPHER_AES_128_OCB = 4,
    CIPHER_AES_128_GCM = 5,
    CIPHER_AES_256_GCM_SIV = 6,
    CIPHER_AES_256_XTS = 7,
    CIPHER_CAMELLIA_256_OCB = 8,
    CIPHER_SERPENT_256_OCB = 9,
    CIPHER_TWOFISH_256_OCB = 10,
    CIPHER_SM4_OCB = 11,
    CIPHER_NONE = 12,
    CIPHER_3DES = 13,
    CIPHER_DES = 14,
    CIPHER_BLOWFISH = 15,
    CIPHER_RC4 = 16,
    CIPHER_ID_END,
};

enum construction {
    CONSTRUCTION_AEAD,
    CONSTRUCTION_AUTHENTICATE_ONLY, /* an AEAD that takes the block as associated data */
    CONSTRUCTION_ENCRYPT_THEN_MAC,
};

struct cipher_spec {
    struct cipher cipher;
    enum construction construction;
    int algorithm; /* GCRY_CIPHER_* */
    int mode;      /* GCRY_CIPHER_MODE_* */
    unsigned key_bytes;
    unsigned helped_by; /* processor features, any of which speeds it up */
};

const struct cipher_spec *cipher_spec_by_id(unsigned id); /* NULL if unknown */

#endif
