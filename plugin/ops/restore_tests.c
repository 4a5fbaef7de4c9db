/* SPDX-License-Identifier: BSD-3-Clause */
#include "ops/restore_tests.h"

#include "common/bytes.h"
#include "common/members.h"
#include "common/units.h"
#include "ops/destinations.h"
#include "ops/replication.h"
#include "volume/memo.h"

#include <errno.h>

#define OVERDUE_PERIODS 3
#define FAILED_TESTS_MAX 4
#define SCHEDULED_TESTS_MAX 4
#define SCHEDULE_BYTES ((size_t)16)

_Static_assert(MEMO_RESTORE_TESTS + SCHEDULED_TESTS_MAX * SCHEDULE_BYTES <= MEMO_TERMS &&
                   MEMO_FAILED_TESTS + 8 * FAILED_TESTS_MAX <= MEMO_PIN,
               "the parts lie apart");

/* Of one of the policy's replicas, in seconds. */
struct test_schedule {
    uint32_t tag, every;
    uint32_t wall;  /* its latest test, or 0 */
    uint32_t clock; /* the same on the volume's clock, or when it was scheduled */
};

/* A replica is known by its holder, and 0 is none. */
struct test_memory {
    struct test_schedule scheduled[SCHEDULED_TESTS_MAX];
    uint64_t failed[FAILED_TESTS_MAX];
};

static uint32_t tag_of(uint64_t holder)
{
    return (uint32_t)(holder >> 32);
}

static uint32_t in_seconds(uint64_t ms)
{
    return (uint32_t)min_u64(ms / 1000, UINT32_MAX);
}

static struct test_memory load(struct volume *volume)
{
    uint8_t scheduled[SCHEDULED_TESTS_MAX][SCHEDULE_BYTES], failed[FAILED_TESTS_MAX][8];
    struct test_memory tests;
    memo_read(volume, MEMO_RESTORE_TESTS, (uint8_t *)scheduled, sizeof scheduled);
    memo_read(volume, MEMO_FAILED_TESTS, (uint8_t *)failed, sizeof failed);
    for (size_t i = 0; i < SCHEDULED_TESTS_MAX; i++)
        tests.scheduled[i] =
            (struct test_schedule){get_le32(scheduled[i]), get_le32(scheduled[i] + 4),
                                   get_le32(scheduled[i] + 8), get_le32(scheduled[i] + 12)};
    for (size_t i = 0; i < FAILED_TESTS_MAX; i++)
        tests.failed[i] = get_le64(failed[i]);
    return tests;
}

/* Failures first: after a crash between the two, the test is only run again. */
static int store(struct call *call, const struct test_memory *tests)
{
    uint8_t scheduled[SCHEDULED_TESTS_MAX][SCHEDULE_BYTES], failed[FAILED_TESTS_MAX][8];
    for (size_t i = 0; i < SCHEDULED_TESTS_MAX; i++) {
        put_le32(scheduled[i], tests->scheduled[i].tag);
        put_le32(scheduled[i] + 4, tests->scheduled[i].every);
        put_le32(scheduled[i] + 8, tests->scheduled[i].wall);
        put_le32(scheduled[i] + 12, tests->scheduled[i].clock);
    }
    for (size_t i = 0; i < FAILED_TESTS_MAX; i++)
        put_le64(failed[i], tests->failed[i]);
    return memo_write(call->volume, MEMO_FAILED_TESTS, (uint8_t *)failed, sizeof failed,
                      call->problem)
               ?: memo_write(call->volume, MEMO_RESTORE_TESTS, (uint8_t *)scheduled,
                             sizeof scheduled, call->problem);
}

static uint32_t clock_of(struct volume *volume)
{
    struct volume_status status;
    volume_status(volume, &status);
    return in_seconds(status.clock_ms);
}

/* On the volume's clock, so that a machine is not blamed for the time that it was switched off. */
static bool is_overdue(const struct test_schedule *test, uint32_t clock)
{
    return test->every && excess(clock, test->clock) > (uint64_t)test->every * OVERDUE_PERIODS;
}

/* By the calendar. A date that has gone back makes it due as well. */
static bool is_due(const struct test_schedule *test)
{
    return test->every && in_seconds((uint64_t)wall_clock_ms()) - test->wall >= test->every;
}

static bool is_worse(const struct test_schedule *test, const struct test_schedule *other,
                     uint32_t clock)
{
    if (is_overdue(test, clock) != is_overdue(other, clock))
        return is_overdue(test, clock);
    return test->every && (!other->every || test->wall < other->wall);
}

json_t *restore_tests_describe(struct volume *volume)
{
    int failed = 0;
    const struct test_memory tests = load(volume);
    const struct test_schedule *worst = tests.scheduled;
    const uint32_t clock = clock_of(volume);
    for (unsigned i = 0; i < FAILED_TESTS_MAX; i++)
        failed += tests.failed[i] != 0;
    for (unsigned i = 1; i < SCHEDULED_TESTS_MAX; i++)
        if (is_worse(&tests.scheduled[i], worst, clock))
            worst = &tests.scheduled[i];
    return json_pack("{s:I, s:s?, s:b, s:i}", "every_ms", (json_int_t)worst->every * 1000, "last",
                     worst->wall ? format_time((int64_t)worst->wall * 1000).text : NULL, "overdue",
                     is_overdue(worst, clock), "failed", failed);
}

static void clear_failure(struct test_memory *tests, uint64_t holder)
{
    for (unsigned i = 0; i < FAILED_TESTS_MAX; i++)
        if (!holder || tests->failed[i] == holder)
            tests->failed[i] = 0;
}

static void add_failure(struct test_memory *tests, uint64_t holder)
{
    unsigned place = 0;
    while (place + 1 < FAILED_TESTS_MAX && tests->failed[place])
        place++;
    tests->failed[place] = holder;
}

int restore_tests_forget(struct call *call, uint64_t holder)
{
    open_volume_lock_changes(call->opened);
    struct test_memory tests = load(call->volume);
    clear_failure(&tests, holder);
    const int error = store(call, &tests);
    open_volume_unlock_changes(call->opened);
    return error;
}

int restore_tests_clear(struct call *call)
{
    open_volume_lock_changes(call->opened);
    const int error = store(call, &(struct test_memory){0});
    open_volume_unlock_changes(call->opened);
    return error;
}

/* A first copy may take weeks, and there is nothing to test until it ends. */
static bool first_copy_has_begun(const struct call *call, uint64_t holder)
{
    json_t *records = destinations_load(call);
    const json_t *record = destinations_latest(records, holder);
    const bool begun = record && !member_number(record, "success_ms");
    json_decref(records);
    return begun;
}

/* {place, destination, every_ms} -> {due, overdue}. One of the policy's; a period of 0 for none. */
static int run_expect(struct call *call)
{
    const char *destination;
    json_int_t place, every_ms;
    int error = call_unpack(call, "{s:I, s:s, s:I}", "place", &place, "destination", &destination,
                            "every_ms", &every_ms);
    if (error)
        return error;
    if (place < 0 || place >= SCHEDULED_TESTS_MAX)
        return problem_set(call->problem, -EINVAL, "a volume remembers the tests of %d replicas",
                           SCHEDULED_TESTS_MAX);
    const uint32_t tag = every_ms ? tag_of(holder_for(destination, 0)) : 0;
    const bool too_early = tag && first_copy_has_begun(call, holder_for(destination, 0));

    open_volume_lock_changes(call->opened);
    struct test_memory tests = load(call->volume);
    struct test_schedule *test = &tests.scheduled[place];
    if (test->tag != tag || (too_early && !test->wall))
        *test = (struct test_schedule){.tag = tag, .clock = clock_of(call->volume)};
    test->every = in_seconds((uint64_t)every_ms);
    error = store(call, &tests);
    open_volume_unlock_changes(call->opened);
    return error ? error
                 : call_reply(call, "{s:b, s:b}", "due", is_due(test), "overdue",
                              is_overdue(test, clock_of(call->volume)));
}

/* {destination, ok}, of a test that came to a verdict. */
static int run_note_result(struct call *call)
{
    const char *destination;
    int ok;
    int error = call_unpack(call, "{s:s, s:b}", "destination", &destination, "ok", &ok);
    if (error)
        return error;
    const uint64_t holder = holder_for(destination, 0);

    open_volume_lock_changes(call->opened);
    struct test_memory tests = load(call->volume);
    clear_failure(&tests, holder);
    if (!ok)
        add_failure(&tests, holder);
    for (unsigned i = 0; i < SCHEDULED_TESTS_MAX; i++) {
        if (tests.scheduled[i].tag != tag_of(holder))
            continue;
        tests.scheduled[i].clock = clock_of(call->volume);
        tests.scheduled[i].wall = in_seconds((uint64_t)wall_clock_ms());
    }
    error = store(call, &tests);
    open_volume_unlock_changes(call->opened);
    return error;
}

const struct operation restore_test_operations[] = {
    {"restore_test.expect", 0, NEEDS_WRITE, run_expect},
    {"restore_test.note", 0, NEEDS_WRITE, run_note_result},
    {0},
};
