/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Nodes and records of held pages are needed in the middle of changes that cannot be undone, so
 * getting one never fails. They come from malloc, else from a reserve that the process's volumes
 * share, and if that is used up too, the caller waits. Everything else is allocated before a change
 * begins.
 */
#ifndef REDOUBT_STORE_MEMORY_H
#define REDOUBT_STORE_MEMORY_H

#include "store/reporter.h"

#include <stdbool.h>
#include <stddef.h>

#define MEMORY_BLOCK_BYTES 4608
#define MEMORY_RESERVE_BLOCKS 1024

/* At most MEMORY_BLOCK_BYTES, not zeroed. */
void *memory_take(size_t bytes, struct reporter *reporter);
void memory_give(void *block);

/* Half the reserve is in use, so every volume should give back what it can. */
bool memory_is_short(void);

/* Sleeps before another try at some other allocation. False after half a minute of them. */
bool memory_wait(unsigned *waits);

#endif
