/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/schedule.h"

#include "common/bytes.h"

#define PAUSE_MS 60000 /* a round that is less late than this was only slow */

static bool is_scheduled(const struct listed_snapshot *entry)
{
    return entry->origin == ORIGIN_SCHEDULE;
}

static uint64_t period_start(const struct tier *tier, uint64_t clock_ms)
{
    return clock_ms - clock_ms % tier->every_ms;
}

struct due schedule_due(const struct policy *policy, const struct snapshot_list *history,
                        bool short_of_space)
{
    const struct listed_snapshot *last = NULL;
    struct due due = {0};

    for (size_t i = history->count; !last && i-- > 0;)
        if (is_scheduled(&history->entries[i]))
            last = &history->entries[i];
    for (unsigned i = 0; i < policy->tier_count; i++) {
        const struct tier *tier = &policy->tiers[i];
        bool short_lived = !tier->lock_ms && i + 1 < policy->tier_count;

        if ((last && last->arrived_ms >= period_start(tier, history->clock_ms)) ||
            (short_of_space && short_lived))
            continue;
        due.snapshot = true;
        due.lock_ms = max_u64(due.lock_ms, tier->lock_ms);
    }
    return due;
}

uint64_t schedule_next_ms(const struct policy *policy, uint64_t clock_ms)
{
    uint64_t next = UINT64_MAX;

    for (unsigned i = 0; i < policy->tier_count; i++)
        next = min_u64(next, period_start(&policy->tiers[i], clock_ms) + policy->tiers[i].every_ms);
    return next;
}

static void extend(struct fate *fate, const struct tier *tier, uint64_t from_ms)
{
    fate->keep_until_ms = max_u64(fate->keep_until_ms, from_ms + tier->keep_ms);
    if (tier->lock_ms)
        fate->lock_until_ms = max_u64(fate->lock_until_ms, from_ms + tier->lock_ms);
}

/*
 * A period that begins while nothing changes gets no snapshot of its own at that time, so the one
 * before it stands in. Otherwise the evening's last work would have only a 10-minute snapshot,
 * and the first change of the night, perhaps an attack, would be what gets locked.
 */
static struct fate fate_of(const struct policy *policy, const struct listed_snapshot *previous,
                           const struct listed_snapshot *entry, uint64_t superseded_ms)
{
    uint64_t quiet_until = excess(superseded_ms, 2 * policy->tiers[0].every_ms);
    /* Detection may take one out of turn. */
    struct fate fate = {.keep_until_ms = entry->arrived_ms + policy->tiers[0].keep_ms};

    for (unsigned i = 0; i < policy->tier_count; i++) {
        const struct tier *tier = &policy->tiers[i];

        if (!previous || previous->arrived_ms < period_start(tier, entry->arrived_ms))
            extend(&fate, tier, entry->arrived_ms);
        if (period_start(tier, quiet_until) > entry->arrived_ms)
            extend(&fate, tier, period_start(tier, quiet_until));
    }
    return fate;
}

void schedule_fates(const struct policy *policy, const struct snapshot_list *history,
                    struct fate *fates)
{
    const struct listed_snapshot *entries = history->entries;
    const struct listed_snapshot *previous = NULL;
    const struct listed_snapshot *pending = NULL;

    for (size_t i = 0; i < history->count; i++) {
        fates[i] = (struct fate){.keep_until_ms = UINT64_MAX};
        if (entries[i].origin == ORIGIN_FILESERVER)
            fates[i].keep_until_ms = entries[i].arrived_ms + policy->fileserver_keep_ms;
        if (!is_scheduled(&entries[i]))
            continue;
        if (pending)
            fates[pending - entries] = fate_of(policy, previous, pending, entries[i].arrived_ms);
        previous = pending;
        pending = &entries[i];
    }
    if (pending) {
        fates[pending - entries] = fate_of(policy, previous, pending, history->clock_ms);
        fates[pending - entries].keep_until_ms = UINT64_MAX;
    }
}

/* Pruning had got no further than the first snapshot that it would have taken. */
static uint64_t where_pruning_stopped(const struct snapshot_list *history, const struct fate *fates)
{
    uint64_t stopped_ms = history->clock_ms;

    for (size_t i = 0; i < history->count; i++)
        if (!history->entries[i].held && history->entries[i].locked_until_ms <= history->clock_ms)
            stopped_ms = min_u64(
                stopped_ms, max_u64(fates[i].keep_until_ms, history->entries[i].locked_until_ms));
    return stopped_ms;
}

void pruning_clock_advance(struct pruning_clock *clock, const struct policy *policy,
                           const struct snapshot_list *history, const struct fate *fates)
{
    uint64_t now = history->clock_ms;
    uint64_t elapsed = excess(now, clock->advanced_ms);

    if (!clock->advanced_ms) {
        clock->lagging_ms = where_pruning_stopped(history, fates);
        clock->resumed_ms = now;
    } else if (elapsed > policy->tiers[0].every_ms + PAUSE_MS) {
        clock->resumed_ms = now;
    } else {
        clock->lagging_ms = min_u64(now, clock->lagging_ms + 2 * elapsed);
    }
    clock->advanced_ms = now;
}

bool schedule_may_prune(const struct pruning_clock *clock, const struct listed_snapshot *entry,
                        struct fate fate)
{
    uint64_t now = entry->arrived_ms < clock->resumed_ms ? clock->lagging_ms : clock->advanced_ms;

    return fate.keep_until_ms <= now && entry->locked_until_ms <= clock->advanced_ms &&
           !entry->held;
}
