/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Checkpoints. The freeze is one step under the lock; the I/O that follows is a series of steps,
 * which the worker or any thread that waits for the result takes in turn, while writers go on.
 */
#ifndef REDOUBT_STORE_CHECKPOINT_H
#define REDOUBT_STORE_CHECKPOINT_H

#include "store/volume_state.h"

/* Closes the open generation. No checkpoint may be running. */
int checkpoint_freeze(struct volume *volume);

/*
 * Takes the running checkpoint a step on, unless that must wait for another thread or for room on
 * the host. May wait.
 */
bool checkpoint_step(struct volume *volume);

/* Freezes, or takes a step, or waits for one. -ENOSPC if the host has no room for the step. */
int checkpoint_advance(struct volume *volume);

/* Each may wait, and returns the volume's failure if there is one, or that -ENOSPC. */
int checkpoint_finish(struct volume *volume); /* returns with none running */
int checkpoint_through(struct volume *volume, uint64_t generation);

/* The dirty nodes at which a checkpoint is due. */
uint64_t checkpoint_dirty_limit(const struct volume *volume);
bool checkpoint_is_due(const struct volume *volume);
void checkpoint_request_if_due(struct volume *volume);

#endif
