/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * When to take a snapshot, and how long to keep and lock each: pure functions of the policy and
 * the history. Periods follow the local calendar. How long a snapshot is kept and locked is counted
 * on the volume's own clock, so a wrong date shortens neither.
 */
#ifndef REDOUBT_SNAPSHOTTER_SCHEDULE_H
#define REDOUBT_SNAPSHOTTER_SCHEDULE_H

#include "snapshotter/policy/policy.h"
#include "snapshotter/snapshot_list.h"

#define BRIEF_KEEP_MS                                                                              \
    ((uint64_t)120000) /* enough for detection, and to look back from an alarm                     \
                        */

struct due {
    bool snapshot;
    uint64_t lock_ms;
};

/* Due if some period under way has no snapshot yet. Periods that have passed are not made up. */
struct due schedule_due(const struct policy *policy, const struct snapshot_list *history);

/* Until the next period begins. */
uint64_t schedule_wait_ms(const struct policy *policy, int64_t wall_ms);

struct fate {
    uint64_t keep_until_ms; /* UINT64_MAX if it is not the snapshotter's to prune */
    uint64_t lock_until_ms;
};

/*
 * Fills a fate for each entry. Verdicts have no say in it. Short-lived snapshots from
 * `short_since_ms` on, when space ran short, are kept only briefly; UINT64_MAX if it has not.
 */
void schedule_fates(const struct policy *policy, const struct snapshot_list *history,
                    uint64_t short_since_ms, struct fate *fates);

/*
 * Snapshots from before a pause in pruning age by a clock that takes up where it stopped and runs
 * at double speed until it has caught up, so that downtime or an alarm ends in no mass pruning.
 */
struct pruning_clock {
    uint64_t lagging_ms;
    uint64_t resumed_ms;
    uint64_t advanced_ms; /* 0 before the first round */
};

/* Call it for each round of pruning. */
void pruning_clock_advance(struct pruning_clock *clock, const struct policy *policy,
                           const struct snapshot_list *history, const struct fate *fates);

bool schedule_may_prune(const struct pruning_clock *clock, const struct listed_snapshot *entry,
                        struct fate fate);

#endif
