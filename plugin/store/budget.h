/* SPDX-License-Identifier: BSD-3-Clause */
/* One volume's part in the memory that several share. volume.h makes and frees the budget. */
#ifndef REDOUBT_STORE_BUDGET_H
#define REDOUBT_STORE_BUDGET_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

struct volume;

/* Changed under both the volume's lock and the budget's. Counted in nodes above the floor. */
struct budget_share {
    LIST_ENTRY(budget_share) link;
    bool joined;
    bool crowded;     /* its requests overlap, so it wants more than one workspace */
    uint64_t wish;    /* follows how many nodes it has needed lately */
    uint64_t granted; /* what its cache may hold */
    uint64_t charged; /* the same, or more while changed nodes wait for a checkpoint */
    uint64_t reviewed_ms;
};

/* These do nothing for a volume without a budget. The first two need no lock. */
void budget_join(struct volume *volume);
void budget_leave(struct volume *volume); /* once its cache is destroyed */

/* Takes or gives back memory, as this volume and the others need it. Call it every second. */
void budget_review(struct volume *volume);

#endif
