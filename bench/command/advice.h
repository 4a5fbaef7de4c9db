/* SPDX-License-Identifier: BSD-3-Clause */
/* Which cipher to use on this machine, as far as noisy measurements can tell. */
#ifndef REDOUBT_BENCH_COMMAND_ADVICE_H
#define REDOUBT_BENCH_COMMAND_ADVICE_H

#include "bench/command/statistics.h"
#include "crypto/cipher.h"

#include <jansson.h>

struct standing {
    const struct cipher *cipher; /* NULL for the unencrypted export */
    double speeds[ROUNDS_MAX];
};

struct standings {
    struct standing list[CIPHER_ID_MAX + 1];
    size_t count;
    unsigned round_count;
    /* In the list. `usual` is the default, and `none` is NULL where it is not available. */
    const struct standing *usual, *none, *unencrypted;
    bool fips_mode;
};

/* Adds "recommendation", the conclusions that explain it, and its method. */
void advise(json_t *report, const struct standings *standings);

#endif
