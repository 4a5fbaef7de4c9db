/* SPDX-License-Identifier: BSD-3-Clause */
/* The write path, for the rest of the store. Called without the lock, unless it says otherwise. */
#ifndef REDOUBT_STORE_WRITE_H
#define REDOUBT_STORE_WRITE_H

#include "store/read.h"

/*
 * With the lock held. Claims are granted in the order in which they were made; claim_begin may wait
 * for that, and claim_try gives up instead.
 */
void claim_begin(struct volume *volume, struct claim *claim);
bool claim_try(struct volume *volume, struct claim *claim);
void claim_end(struct volume *volume, struct claim *claim);

enum store_flags {
    STORE_SEALED = 1,  /* the sources are ciphertext, and the seals are complete */
    STORE_NO_WAIT = 2, /* fail with -EWOULDBLOCK rather than wait for a checkpoint */
};

/* Stores the sources of a claimed chunk's workspace, and points the head to them. */
int chunk_store(struct volume *volume, const struct chunk *chunk, unsigned flags);
int chunk_write(struct volume *volume, const struct chunk *chunk, const struct claim *claim,
                const uint8_t *plain, unsigned flags);

/* Makes holes of any range of blocks, in time that follows what is mapped there. */
int blocks_discard(struct volume *volume, struct version_id head, uint64_t block, uint64_t count);

#endif
