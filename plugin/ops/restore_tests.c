/* SPDX-License-Identifier: BSD-3-Clause */
#include "ops/restore_tests.h"

#include "common/bytes.h"
#include "common/units.h"
#include "ops/replication.h"
#include "volume/memo.h"

#define OVERDUE_PERIODS 3
#define FAILED_TESTS_MAX 4
#define MEMO_BYTES (32 + 8 * FAILED_TESTS_MAX)

_Static_assert(MEMO_RESTORE_TESTS + MEMO_BYTES <= MEMO_TERMS, "the parts lie apart");

/* A replica is known by its holder, and 0 is none. */
struct test_memory {
    uint64_t scheduled, every_ms; /* the policy's replica */
    uint64_t wall_ms;             /* its latest test, or 0 */
    uint64_t clock_ms;            /* the same on the volume's clock, or when it was scheduled */
    uint64_t failed[FAILED_TESTS_MAX];
};

static struct test_memory load(struct volume *volume)
{
    uint8_t memo[MEMO_BYTES];
    memo_read(volume, MEMO_RESTORE_TESTS, memo, sizeof memo);
    struct test_memory tests = {.scheduled = get_le64(memo),
                                .every_ms = get_le64(memo + 8) & INT64_MAX,
                                .wall_ms = get_le64(memo + 16) & INT64_MAX,
                                .clock_ms = get_le64(memo + 24)};
    for (size_t i = 0; i < FAILED_TESTS_MAX; i++)
        tests.failed[i] = get_le64(memo + 32 + 8 * i);
    return tests;
}

static int store(struct call *call, const struct test_memory *tests)
{
    uint8_t memo[MEMO_BYTES];
    put_le64(memo, tests->scheduled);
    put_le64(memo + 8, tests->every_ms);
    put_le64(memo + 16, tests->wall_ms);
    put_le64(memo + 24, tests->clock_ms);
    for (size_t i = 0; i < FAILED_TESTS_MAX; i++)
        put_le64(memo + 32 + 8 * i, tests->failed[i]);
    return memo_write(call->volume, MEMO_RESTORE_TESTS, memo, sizeof memo, call->problem);
}

static uint64_t clock_of(struct volume *volume)
{
    struct volume_status status;
    volume_status(volume, &status);
    return status.clock_ms;
}

/* On the volume's clock, so that a machine is not blamed for the time that it was switched off. */
static bool is_overdue(const struct test_memory *tests, uint64_t clock_ms)
{
    return tests->every_ms && excess(clock_ms, tests->clock_ms) / OVERDUE_PERIODS > tests->every_ms;
}

/* By the calendar. A date that has gone back makes it due as well. */
static bool is_due(const struct test_memory *tests)
{
    return tests->every_ms && (uint64_t)wall_clock_ms() - tests->wall_ms >= tests->every_ms;
}

json_t *restore_tests_describe(struct volume *volume)
{
    int failed = 0;
    struct test_memory tests = load(volume);
    for (unsigned i = 0; i < FAILED_TESTS_MAX; i++)
        failed += tests.failed[i] != 0;
    return json_pack("{s:I, s:s?, s:b, s:i}", "every_ms", (json_int_t)tests.every_ms, "last",
                     tests.wall_ms ? format_time((int64_t)tests.wall_ms).text : NULL, "overdue",
                     is_overdue(&tests, clock_of(volume)), "failed", failed);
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

/* {destination, every_ms} -> {due, overdue}. The policy's replica; a period of 0 for none. */
static int run_expect(struct call *call)
{
    const char *destination;
    json_int_t every_ms;
    int error = call_unpack(call, "{s:s, s:I}", "destination", &destination, "every_ms", &every_ms);
    if (error)
        return error;
    const uint64_t holder = every_ms ? holder_for(destination, 0) : 0;

    open_volume_lock_changes(call->opened);
    struct test_memory tests = load(call->volume);
    if (tests.scheduled != holder) {
        tests.scheduled = holder;
        tests.clock_ms = clock_of(call->volume);
        tests.wall_ms = 0;
    }
    tests.every_ms = (uint64_t)every_ms;
    error = store(call, &tests);
    open_volume_unlock_changes(call->opened);
    return error ? error
                 : call_reply(call, "{s:b, s:b}", "due", is_due(&tests), "overdue",
                              is_overdue(&tests, clock_of(call->volume)));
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
    if (tests.scheduled == holder) {
        tests.clock_ms = clock_of(call->volume);
        tests.wall_ms = (uint64_t)wall_clock_ms();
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
