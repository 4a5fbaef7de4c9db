/* SPDX-License-Identifier: BSD-3-Clause */
/* The write path, for the rest of the store. Called without the lock, unless it says otherwise. */
#ifndef REDOUBT_STORE_WRITE_H
#define REDOUBT_STORE_WRITE_H

#include "store/range_lock.h"
#include "store/read.h"
#include "store/reserve.h"

enum store_flags {
    STORE_SEALED = 1,  /* the sources are ciphertext, and the seals are complete */
    STORE_NO_WAIT = 2, /* fail with -EWOULDBLOCK rather than wait for a checkpoint */
};

/* With the lock held: makes sure of room for a change to a head. May wait. */
int write_admit(struct volume *volume, struct version_id head, enum urgency urgency, uint64_t pages,
                unsigned flags);

/*
 * With the lock held: how many pages a write to that head must leave for others that have a lease.
 * For one that has a lease itself it is none, and the cushion is taken from the host in good time.
 */
uint64_t lease_cushion_to_leave(struct volume *volume, struct version_id id, uint64_t pages);

/* Stores the sources of a locked chunk's workspace, and points the head to them. */
int chunk_store(struct volume *volume, const struct chunk *chunk, unsigned flags);
int chunk_write(struct volume *volume, const struct chunk *chunk,
                const struct range_lock *range_lock, const uint8_t *plain, unsigned flags);

/* Stores sealed sources and marks them in the bitmap, for the caller to refer to or to free. */
int chunk_store_unlinked(struct volume *volume, const struct chunk *chunk);

/* Writes a range that has been checked. `data` NULL means zeros, within a single block. */
int write_range(struct volume *volume, struct version_id head, const uint8_t *data, uint64_t length,
                uint64_t offset);

#endif
