/* SPDX-License-Identifier: BSD-3-Clause */
/* Weeks of the default schedule on a simulated clock, driven as the snapshotter drives it. */
#include "snapshotter/schedule.h"
#include "common/bytes.h"
#include "common/units.h"
#include "tests/lib/tap.h"

#include <stdlib.h>

#define SECOND ((uint64_t)1000)
#define MINUTE MINUTE_MS
#define HOUR HOUR_MS
#define DAY DAY_MS
#define ROOM 2000

static struct policy policy;
static struct listed_snapshot entries[ROOM];
static struct fate fates[ROOM];
static struct snapshot_list history;
static struct pruning_clock pruning;
static unsigned taken, most_pruned_at_once;
static int64_t wall_ahead_ms; /* of the volume's clock */
static uint64_t short_since_ms;

enum conditions {
    IDLE = 0,
    BUSY = 1,
    ALARM = 4,
    SPARSE = 8, /* a round each minute, to get through weeks quickly */
};

static void start_afresh(void)
{
    history = (struct snapshot_list){.entries = entries, .clock_ms = 3};
    pruning = (struct pruning_clock){0};
    wall_ahead_ms = 20000 * DAY;
    short_since_ms = UINT64_MAX;
}

static struct listed_snapshot *add(enum snapshot_origin origin, uint64_t lock_ms)
{
    static uint64_t generation;

    tap_require(history.count < ROOM);
    entries[history.count] =
        (struct listed_snapshot){.generation = ++generation,
                                 .origin = origin,
                                 .wall_ms = (int64_t)history.clock_ms + wall_ahead_ms,
                                 .arrived_ms = history.clock_ms,
                                 .locked_until_ms = history.clock_ms + lock_ms};
    return &entries[history.count++];
}

static void run_round(unsigned conditions)
{
    history.wall_ms = (int64_t)history.clock_ms + wall_ahead_ms;

    struct due due = schedule_due(&policy, &history);
    size_t kept = 0;

    schedule_fates(&policy, &history, short_since_ms, fates);
    if (!(conditions & ALARM))
        pruning_clock_advance(&pruning, &policy, &history, fates);
    for (size_t i = 0; i < history.count; i++) {
        entries[i].locked_until_ms = max_u64(entries[i].locked_until_ms, fates[i].lock_until_ms);
        if (conditions & ALARM || !schedule_may_prune(&pruning, &entries[i], fates[i]))
            entries[kept++] = entries[i];
    }
    most_pruned_at_once = max_u64(most_pruned_at_once, history.count - kept);
    history.count = kept;
    if (due.snapshot && conditions & BUSY) {
        add(ORIGIN_SCHEDULE, due.lock_ms);
        taken++;
    }
}

static void run_for(uint64_t duration_ms, unsigned conditions)
{
    uint64_t end_ms = history.clock_ms + duration_ms;

    taken = most_pruned_at_once = 0;
    while (history.clock_ms < end_ms) {
        run_round(conditions);
        history.clock_ms +=
            conditions & SPARSE ? MINUTE : schedule_wait_ms(&policy, history.wall_ms) + 3;
    }
}

static unsigned count_aged(uint64_t least_ms, uint64_t most_ms, bool locked_only)
{
    unsigned count = 0;

    for (size_t i = 0; i < history.count; i++) {
        uint64_t age_ms = history.clock_ms - entries[i].arrived_ms;

        count += age_ms > least_ms && age_ms <= most_ms &&
                 (!locked_only || entries[i].locked_until_ms >= history.clock_ms);
    }
    return count;
}

static void test_steady_work(void)
{
    start_afresh();
    run_for(32 * DAY - HOUR, BUSY | SPARSE);
    run_for(HOUR, BUSY);
    tap_is(taken, 720, "steady work gets a snapshot every 5 s");
    tap_is(count_aged(0, 10 * MINUTE, false), 120, "all of the last 10 minutes are kept");
    tap_is(count_aged(10 * MINUTE, HOUR, false), 50, "then one a minute, for an hour");
    tap_is(count_aged(HOUR, 48 * HOUR, true), 47, "then one an hour, locked, for 48 hours");
    tap_is(count_aged(48 * HOUR, 30 * DAY, true), 28, "then one a day, locked, for 30 days");
    tap_is(history.count, 120 + 50 + 47 + 28, "and no others");
}

static void test_downtime(bool restart)
{
    start_afresh();
    run_for(3 * DAY + 25 * MINUTE, BUSY | SPARSE);
    history.clock_ms += 5 * DAY;
    if (restart) {
        pruning = (struct pruning_clock){0};
        add(ORIGIN_ROLLBACK, 0); /* recovery, while no snapshotter ran */
    }
    run_for(5 * SECOND, BUSY);
    tap_is(taken, 1, "five days %s end in one snapshot, not a burst", restart ? "down" : "asleep");
    tap_is(entries[history.count - 1].locked_until_ms - entries[history.count - 1].arrived_ms,
           30 * DAY, "which is that day's locked one");
    tap_ok(most_pruned_at_once <= 1, "and in no mass pruning");
    run_for(HOUR, BUSY);
    tap_ok(most_pruned_at_once <= 8, "the backlog goes a few at a time (%u)", most_pruned_at_once);
    tap_ok(count_aged(10 * MINUTE, HOUR, false) <= 51, "while new snapshots expire on time");
    run_for(6 * DAY, BUSY | SPARSE);
    tap_is(count_aged(49 * HOUR, 30 * DAY, false), 10 + restart,
           "until only the dailies and the last before the gap are left");
}

static void test_quiet_night(void)
{
    start_afresh();
    run_for(17 * HOUR + 5 * MINUTE + 30 * SECOND, BUSY);

    uint64_t evening = entries[history.count - 1].generation;

    run_for(10 * HOUR, IDLE);
    tap_is(taken, 0, "an idle volume gets no snapshot");
    run_for(3 * DAY, BUSY | SPARSE);

    const struct listed_snapshot *entry = snapshot_list_find(&history, evening);

    tap_ok(entry && entry->locked_until_ms == 31 * DAY,
           "the evening's last snapshot is locked as the next day's, whatever came in the night");
}

static void test_what_is_spared(void)
{
    start_afresh();

    uint64_t manual = add(ORIGIN_ADMIN, 0)->generation;
    uint64_t requested = add(ORIGIN_FILESERVER, 0)->generation;

    run_for(30 * SECOND, BUSY);
    entries[history.count - 1].held = true;
    entries[history.count - 2].verdict = VERDICT_CLEAN;

    uint64_t held = entries[history.count - 1].generation;
    uint64_t clean = entries[history.count - 2].generation;

    run_for(23 * HOUR, BUSY);
    tap_ok(snapshot_list_find(&history, requested), "a file server's snapshot stays for its day");
    run_for(2 * HOUR, BUSY);
    tap_ok(!snapshot_list_find(&history, requested), "and then goes");
    tap_ok(snapshot_list_find(&history, manual), "an admin's is never pruned");
    tap_ok(snapshot_list_find(&history, held), "nor one that a replica needs");
    tap_ok(!snapshot_list_find(&history, clean), "a verdict has no say");

    short_since_ms = history.clock_ms;
    run_for(5 * MINUTE, BUSY);
    tap_is(count_aged(5 * MINUTE, 10 * MINUTE, false), 60,
           "a shortage of space prunes nothing that is there");
    run_for(3 * HOUR - 5 * MINUTE, BUSY);
    tap_is(count_aged(0, HOUR, false), 25, "new snapshots go on, but short-lived ones are brief");
    tap_is(count_aged(0, 48 * HOUR, true), 29, "and locked ones are as always");
    short_since_ms = UINT64_MAX;

    run_for(2 * HOUR, BUSY | ALARM);
    run_for(10 * MINUTE, BUSY);
    tap_ok(most_pruned_at_once <= 8 && history.count > 500,
           "what piled up during an alarm goes gradually");
}

static unsigned count_dailies(void)
{
    unsigned count = 0;

    for (size_t i = 0; i < history.count; i++)
        count += entries[i].locked_until_ms - entries[i].arrived_ms >= 30 * DAY;
    return count;
}

/* The volume's clock stands still overnight, and the date then jumps by that much. */
static void work_days(unsigned days, int64_t night_ms)
{
    start_afresh();
    wall_ahead_ms += (int64_t)(8 * HOUR);
    for (unsigned day = 0; day < days; day++) {
        run_for(8 * HOUR, BUSY | SPARSE);
        wall_ahead_ms += night_ms;
    }
}

static void test_calendar(void)
{
    work_days(6, (int64_t)(16 * HOUR));
    tap_is(count_dailies(), 6 + 5,
           "off at night, each morning and each evening's last work is locked as a day's");
    work_days(6, -(int64_t)(8 * HOUR));
    tap_is(count_dailies(), 6, "so is each morning that starts with the same wrong date");

    for (int years = -10; years <= 10; years += 20) {
        work_days(1, years * (int64_t)(365 * DAY));
        run_for(MINUTE, BUSY);
        tap_ok(count_aged(MINUTE, HOUR, false) >= 59 && count_aged(MINUTE, DAY, true) >= 8,
               "a date that is %d years off prunes nothing early", years);
    }

    start_afresh();
    setenv("TZ", "NPT-5:45", 1);
    tzset();
    run_for(DAY, BUSY | SPARSE);
    tap_ok(count_dailies() == 2 &&
               count_aged(5 * HOUR + 44 * MINUTE, 5 * HOUR + 46 * MINUTE, true) == 1,
           "days begin at the local midnight");
}

int main(void)
{
    setenv("TZ", "UTC0", 1);
    tzset();
    policy_default(&policy);
    test_steady_work();
    test_downtime(true);
    test_downtime(false);
    test_quiet_night();
    test_what_is_spared();
    test_calendar();
    return tap_done();
}
