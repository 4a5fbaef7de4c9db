/* SPDX-License-Identifier: BSD-3-Clause */
/* The read path, for the rest of the store. Called without the lock. */
#ifndef REDOUBT_STORE_READ_H
#define REDOUBT_STORE_READ_H

#include "store/volume_state.h"

/* Up to CHUNK_BLOCKS blocks of one version. */
struct chunk {
    struct version_id version;
    uint64_t block;
    unsigned count;
    struct workspace *workspace;
};

/* With the lock held: puts the chunk's pointers in its workspace. May wait. */
int chunk_look_up(struct volume *volume, const struct chunk *chunk);

/* Puts its pointers and their ciphertext in its workspace. */
int chunk_load(struct volume *volume, const struct chunk *chunk);
int chunk_read(struct volume *volume, const struct chunk *chunk, uint8_t *plain);

/* Checks a request against the version's size. With `writing`, against its kind too. */
int request_check(struct volume *volume, struct version_id version, uint64_t length,
                  uint64_t offset, bool writing);

/* How much of a request goes into its next piece: part of one block, or whole ones. */
static inline uint64_t next_piece(const struct workspace *workspace, uint64_t length,
                                  uint64_t offset)
{
    if (offset % BLOCK_BYTES || length < BLOCK_BYTES)
        return min_u64(length, BLOCK_BYTES - offset % BLOCK_BYTES);
    return min_u64(length / BLOCK_BYTES, workspace->piece_blocks) * BLOCK_BYTES;
}

void report_damaged_block(struct volume *volume, uint64_t block, const struct pointer *pointer);
/* Logs it, and returns -EIO. Other errors pass through. */
int report_damaged_map(struct volume *volume, int error, uint64_t block);

#endif
