/* SPDX-License-Identifier: BSD-3-Clause */
/* What a replica remembers in its memo: its terms, and when it was last brought up to date. */
#ifndef REDOUBT_VOLUME_REPLICA_TERMS_H
#define REDOUBT_VOLUME_REPLICA_TERMS_H

#include "common/units.h"
#include "store/api/volume.h"

#define REPLICA_LOCK_DEFAULT_MS (30 * DAY_MS)
#define REPLICA_KEEP_DEFAULT_MS (90 * DAY_MS)
#define REPLICA_LAG_DEFAULT_MS (26 * HOUR_MS)

/* All zeros on a demoted volume, and on a replica that an earlier release made. */
struct replica_terms {
    uint64_t settled;          /* whether the next two have been decided */
    uint64_t lock_ms, keep_ms; /* 0 for no locks, and for no pruning */
    uint64_t max_lag_ms;       /* how long it may go without a run; 0 for the default */
    uint64_t updated_wall_ms, updated_ms;
};

void replica_terms_load(struct volume *volume, struct replica_terms *terms);

/* Hold open_volume_lock_changes from loading to here. */
int replica_terms_store(struct volume *volume, const struct replica_terms *terms,
                        struct problem *problem);

struct terms_text {
    char text[128];
};

/* locks each snapshot for 30d, and keeps 90d */
struct terms_text terms_describe(uint64_t lock_ms, uint64_t keep_ms);

#endif
