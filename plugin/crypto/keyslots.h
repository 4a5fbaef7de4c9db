/* SPDX-License-Identifier: BSD-3-Clause */
/* Key slots: the master key wrapped under up to eight passphrases. */
#ifndef REDOUBT_CRYPTO_KEYSLOTS_H
#define REDOUBT_CRYPTO_KEYSLOTS_H

#include "crypto/keyring.h"

#define KEYSLOT_COUNT 8
#define KEYSLOT_BYTES 128

/* In their stored form, which only this layer interprets. An unused slot is all zeros. */
struct keyslots {
    uint8_t slot[KEYSLOT_COUNT][KEYSLOT_BYTES];
};

#endif
