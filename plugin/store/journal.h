/* SPDX-License-Identifier: BSD-3-Clause */
/* The journal makes a flush cheap: one batch and one sync, instead of a checkpoint. */
#ifndef REDOUBT_STORE_JOURNAL_H
#define REDOUBT_STORE_JOURNAL_H

#include "store/volume_state.h"

int journal_init(struct volume *volume);
void journal_destroy(struct journal *journal);
/* Lets the memory for batches follow the size of the cache, as far as their contents allow. */
void journal_fit(struct volume *volume);

/* Notes a change for the next flush. `pointers` is NULL for a range of holes. */
void journal_append(struct volume *volume, struct version_id head, uint64_t block, uint32_t count,
                    const struct pointer *pointers);
void journal_append_lease(struct volume *volume, struct version_id head, struct lease lease);

/* A checkpoint has frozen, and has become durable. */
void journal_freeze(struct journal *journal);
void journal_pass(struct journal *journal, uint64_t position);

bool journal_needs_checkpoint(const struct volume *volume);

/* Applies the journal to the last checkpoint, in memory only. */
int journal_replay(struct volume *volume, struct problem *problem);

#endif
