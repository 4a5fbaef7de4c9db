/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory for keys and passphrases: locked against swapping, left out of core dumps, wiped. */
#ifndef REDOUBT_CRYPTO_SECRET_H
#define REDOUBT_CRYPTO_SECRET_H

#include <stdbool.h>
#include <stddef.h>

/*
 * Keys also pass through registers, stacks and libraries. So the process leaves no core dump from
 * now on, and only root can trace it or read its memory; its files in /proc become root's. That
 * lasts until it runs another program or changes its user. secret_alloc calls this.
 */
void secret_forbid_dumps(void);

/* Zeroed; NULL without memory. Each takes pages of its own, so this is not for hot paths. */
void *secret_alloc(size_t length);
void secret_free(void *secret); /* wipes it; takes NULL */

/*
 * Locks every live secret again, as a child must: locks do not survive fork. False if the limit on
 * locked memory (ulimit -l) leaves one unlocked, which is worth a warning but still works.
 */
bool secret_relock(void);

/* Wipes what finished calls may have left below the caller's stack frame and in vector registers.
 */
void secret_wipe_traces(void);

/* The same, only as deep as a hash or a key schedule reaches: cheap enough for every block. */
void secret_wipe_shallow_traces(void);

/* Compares in constant time. */
bool secret_equal(const void *a, const void *b, size_t length);

#endif
