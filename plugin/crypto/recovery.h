/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The printed form of a recovery key: a letter for each four bits, from the sixteen that keep their
 * place on QWERTY, QWERTZ and AZERTY keyboards (Yubico's "modhex").
 */
#ifndef REDOUBT_CRYPTO_RECOVERY_H
#define REDOUBT_CRYPTO_RECOVERY_H

#include "crypto/passphrase.h"

#define RECOVERY_KEY_BYTES ((size_t)32)
#define RECOVERY_KEY_LETTERS (2 * RECOVERY_KEY_BYTES)
#define RECOVERY_KEY_ALPHABET "cbdefghijklnrtuv"

/* Eight groups of eight letters, joined by dashes. */
int recovery_key_print(const uint8_t key[RECOVERY_KEY_BYTES], struct passphrase **text);

/* In either case, and whatever separates the letters. False if it is no recovery key. */
bool recovery_key_parse(const struct passphrase *text, uint8_t key[RECOVERY_KEY_BYTES]);

struct recovery_likeness {
    size_t characters;  /* letters and digits */
    size_t stray_group; /* from 1, the first with one that no recovery key has; else 0 */
};

/* Whether the text was meant as a recovery key, however badly it was typed. */
bool recovery_key_resembles(const struct passphrase *text, struct recovery_likeness *likeness);

#endif
