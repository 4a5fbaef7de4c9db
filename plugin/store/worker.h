/* SPDX-License-Identifier: BSD-3-Clause */
/* The volume's background work, and the thread that does it. */
#ifndef REDOUBT_STORE_WORKER_H
#define REDOUBT_STORE_WORKER_H

#include "store/volume_state.h"

/* Called without the lock. */
void worker_stop(struct volume *volume);

#endif
