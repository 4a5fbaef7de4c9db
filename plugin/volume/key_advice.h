/* SPDX-License-Identifier: BSD-3-Clause */
/* What may be wrong with a key, in words that quote none of it. */
#ifndef REDOUBT_VOLUME_KEY_ADVICE_H
#define REDOUBT_VOLUME_KEY_ADVICE_H

#include "common/problem.h"
#include "crypto/passphrase.h"

/* Fails if a passphrase that was typed should get no slot. One that has a slot still opens it. */
int key_advice_on_new(const struct passphrase *typed, struct problem *problem);

/* For one that opened nothing. */
struct problem key_advice_on_wrong(const struct passphrase *key);

#endif
