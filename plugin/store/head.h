/* SPDX-License-Identifier: BSD-3-Clause */
/* Heads, the writable versions: how their maps change, and what each change frees. */
#ifndef REDOUBT_STORE_HEAD_H
#define REDOUBT_STORE_HEAD_H

#include "store/volume_state.h"

/* A version's contents, valid until the lock is let go. */
struct view {
    struct tree map;
    uint64_t size;
};

int heads_load(struct volume *volume);
struct head *head_find(struct volume *volume, uint64_t serial);
/* Fails if the head is gone, or the volume cannot be changed. */
int head_for_writing(struct volume *volume, struct version_id id, struct head **head);
/* Brings the leaves of a range into the cache, reading them without the lock. May wait. */
void head_fetch_leaves(struct volume *volume, struct version_id id, uint64_t block, uint64_t count);
void head_add(struct volume *volume, uint32_t slot, const struct record *record);
/* Its map must be finalized. Other heads may move. */
void head_remove(struct volume *volume, struct head *head);
void head_set_lease(struct head *head, struct lease lease);
/* Has an upper node, and the path to it, written again. */
int head_rewrite(struct volume *volume, struct head *head, struct place place);
/* Finalizes the head's map and gives its record, brought up to date. */
int head_finalize(struct volume *volume, struct head *head, struct record *record);
int heads_save(struct volume *volume);

/* -ESTALE for a version that is gone or hidden. */
int version_view(struct volume *volume, struct version_id id, struct miss *miss, struct view *view);

/*
 * What a version holds at a place ending in `last_block` is its own if it was born after this
 * generation, and else its parent's too.
 */
uint64_t shared_until(const struct volume *volume, uint32_t slot, uint64_t last_block);

/* The most that changing a range can make a checkpoint allocate. */
uint64_t map_change_pages(uint64_t block, uint64_t count);

/*
 * Points at most CHUNK_BLOCKS blocks to what was written for them, marking that in the bitmap and
 * freeing what it replaces: all of them or, on failure, none. Holes are allowed.
 */
int head_install(struct volume *volume, struct head *head, uint64_t block, unsigned count,
                 const struct pointer *pointers);

/* Puts a subtree whose pages are marked already in the place of what the head has there. */
int head_replace(struct volume *volume, struct head *head, struct place place,
                 const struct ref *ref);

/* Makes holes of a range. On failure, `*done` blocks of it are holes. */
int head_punch(struct volume *volume, struct head *head, uint64_t block, uint64_t count,
               uint64_t *done);

#endif
