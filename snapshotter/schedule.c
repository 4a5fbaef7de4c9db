/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/schedule.h"

#include "common/bytes.h"
#include "common/units.h"

#define PAUSE_MS 60000               /* a round that is less late than this was only slow */
#define SET_BACK_MS (10 * MINUTE_MS) /* less is a correction */
#define MONDAY_BEFORE_1970_MS (3 * DAY_MS)

static bool is_scheduled(const struct listed_snapshot *entry)
{
    return entry->origin == ORIGIN_SCHEDULE;
}

/* A time on both clocks. */
struct clock_pair {
    uint64_t clock_ms;
    uint64_t local_ms; /* by the calendar, from a Monday's midnight */
};

static struct clock_pair moment_at(uint64_t clock_ms, int64_t wall_ms)
{
    const time_t seconds = wall_ms / 1000;
    struct tm local = {0};

    localtime_r(&seconds, &local);
    return (struct clock_pair){clock_ms, wall_ms + local.tm_gmtoff * 1000 + MONDAY_BEFORE_1970_MS};
}

static struct clock_pair moment_of(const struct listed_snapshot *entry)
{
    return moment_at(entry->arrived_ms, entry->wall_ms);
}

static bool periods_differ(const struct tier *tier, uint64_t a_local_ms, uint64_t b_local_ms)
{
    return a_local_ms / tier->every_ms != b_local_ms / tier->every_ms;
}

/* A date that was set back opens one too, for a machine that starts with the same date each day. */
static bool opens_period(const struct tier *tier, struct clock_pair previous,
                         struct clock_pair moment)
{
    const uint64_t expected_ms = previous.local_ms + excess(moment.clock_ms, previous.clock_ms);

    return periods_differ(tier, previous.local_ms, moment.local_ms) ||
           moment.local_ms + SET_BACK_MS < expected_ms;
}

struct due schedule_due(const struct policy *policy, const struct snapshot_list *history)
{
    const struct clock_pair now = moment_at(history->clock_ms, history->wall_ms);
    const struct listed_snapshot *last = NULL;
    struct due due = {0};

    for (size_t i = history->count; !last && i-- > 0;)
        if (is_scheduled(&history->entries[i]))
            last = &history->entries[i];
    for (unsigned i = 0; i < policy->tier_count; i++) {
        if (last && !opens_period(&policy->tiers[i], moment_of(last), now))
            continue;
        due.snapshot = true;
        due.lock_ms = max_u64(due.lock_ms, policy->tiers[i].lock_ms);
    }
    return due;
}

uint64_t schedule_wait_ms(const struct policy *policy, int64_t wall_ms)
{
    const uint64_t local_ms = moment_at(0, wall_ms).local_ms;
    uint64_t wait_ms = UINT64_MAX;

    for (const struct tier *tier = policy->tiers; tier < policy->tiers + policy->tier_count; tier++)
        wait_ms = min_u64(wait_ms, tier->every_ms - local_ms % tier->every_ms);
    return wait_ms;
}

/* A scheduled snapshot, between the one before it and the one after it or the present. */
struct neighbours {
    bool has_previous;
    struct clock_pair previous, own, next;
};

static bool is_short_lived(const struct policy *policy, const struct tier *tier)
{
    return !tier->lock_ms && tier + 1 < policy->tiers + policy->tier_count;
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
static struct fate fate_of(const struct policy *policy, const struct neighbours *at, bool briefly)
{
    const uint64_t lead_ms = 2 * policy->tiers[0].every_ms;
    const uint64_t quiet_until = excess(at->next.local_ms, lead_ms);
    /* Detection may take one out of turn. */
    struct fate fate = {.keep_until_ms = at->own.clock_ms + policy->tiers[0].keep_ms};

    for (const struct tier *tier = policy->tiers; tier < policy->tiers + policy->tier_count;
         tier++) {
        const uint64_t began_ms = excess(at->next.clock_ms, lead_ms + quiet_until % tier->every_ms);
        const bool opens = !at->has_previous || opens_period(tier, at->previous, at->own);
        const bool stands_in = periods_differ(tier, at->own.local_ms, quiet_until) &&
                               periods_differ(tier, at->own.local_ms, at->next.local_ms);

        if (opens)
            extend(&fate, tier, at->own.clock_ms);
        if (stands_in)
            extend(&fate, tier, max_u64(began_ms, at->own.clock_ms));
        briefly &= !(opens || stands_in) || is_short_lived(policy, tier);
    }
    if (briefly)
        fate.keep_until_ms = min_u64(fate.keep_until_ms, at->next.clock_ms + BRIEF_KEEP_MS);
    return fate;
}

void schedule_fates(const struct policy *policy, const struct snapshot_list *history,
                    uint64_t short_since_ms, struct fate *fates)
{
    const struct listed_snapshot *entries = history->entries;
    struct neighbours at = {0};
    struct fate *pending = NULL;

    for (size_t i = 0; i < history->count; i++) {
        fates[i] = (struct fate){.keep_until_ms = UINT64_MAX};
        if (entries[i].origin == ORIGIN_FILESERVER)
            fates[i].keep_until_ms = entries[i].arrived_ms + policy->fileserver_keep_ms;
        if (!is_scheduled(&entries[i]))
            continue;
        at.next = moment_of(&entries[i]);
        if (pending)
            *pending = fate_of(policy, &at, at.own.clock_ms >= short_since_ms);
        at = (struct neighbours){.has_previous = pending, .previous = at.own, .own = at.next};
        pending = &fates[i];
    }
    if (pending) {
        at.next = moment_at(history->clock_ms, history->wall_ms);
        *pending = fate_of(policy, &at, false);
        pending->keep_until_ms = UINT64_MAX;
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
