/* SPDX-License-Identifier: BSD-3-Clause */
/* The table of ciphers. Ids are part of the format. */
#ifndef REDOUBT_CRYPTO_CIPHER_H
#define REDOUBT_CRYPTO_CIPHER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Ids run from 1 to this, so that a set of ciphers fits one 64-bit mask. 0 marks a hole. */
#define CIPHER_ID_MAX 63

struct cipher {
    uint8_t id;
    const char *name;
    unsigned strength_bits;
    const char *weakness; /* why it needs --allow-weak-cipher, or NULL */
};

/* Starts libgcrypt unless the process already has. Call it before any thread; 0 or -errno. */
int crypto_init(void);

size_t cipher_count(void);
const struct cipher *cipher_at(size_t index);
const struct cipher *cipher_by_id(unsigned id);        /* NULL if unknown */
const struct cipher *cipher_by_name(const char *name); /* in any letter case; NULL if unknown */
const struct cipher *cipher_nearest(const char *name); /* to suggest for a typo; never NULL */
const struct cipher *cipher_default(void);             /* the best for this machine */

/* Whether it can seal blocks here. In FIPS mode, GCM may open blocks although it cannot. */
bool cipher_available(const struct cipher *cipher);
bool cipher_accelerated(const struct cipher *cipher);

/* FIPS mode rules out all but AES, and leaves modes available that it does not approve. */
bool crypto_fips_mode(void);
bool cipher_fips_approved(const struct cipher *cipher);

#endif
