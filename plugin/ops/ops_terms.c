/* SPDX-License-Identifier: BSD-3-Clause */
/* A replica's terms: which apply, and what it remembers and reports at the end of a run. */
#include "ops/replication.h"

#include "common/bytes.h"
#include "ops/recording.h"
#include "stream/receive.h"
#include "volume/growth.h"
#include "volume/replica_terms.h"

#include <errno.h>

#define SENDERS_LAG_MAX_MS (8 * DAY_MS) /* enough for a weekly run */

/* Only an empty replica takes the defaults. Any other may have history that is meant to stay. */
static bool takes_defaults(struct volume *volume, const struct replica_terms *terms)
{
    struct volume_status status;
    volume_status(volume, &status);
    return !terms->settled && !status.snapshots;
}

static void decide(struct volume *volume, const struct asked_terms *asked,
                   struct replica_terms *terms)
{
    replica_terms_load(volume, terms);
    if (takes_defaults(volume, terms)) {
        terms->keep_ms = REPLICA_KEEP_DEFAULT_MS;
        terms->lock_ms = asked->keep_ms > 0
                             ? min_u64(REPLICA_LOCK_DEFAULT_MS, (uint64_t)asked->keep_ms)
                             : REPLICA_LOCK_DEFAULT_MS;
    }
    terms->settled = true;
    if (asked->lock_ms != TERM_NOT_GIVEN)
        terms->lock_ms = (uint64_t)asked->lock_ms;
    if (asked->keep_ms != TERM_NOT_GIVEN)
        terms->keep_ms = (uint64_t)asked->keep_ms;
}

static int check_asked(struct call *call, const struct asked_terms *asked)
{
    if (asked->lock_ms > (json_int_t)LOCK_MS_MAX)
        return problem_set(call->problem, -EINVAL, "a lock can last 100 years at most");
    return replica_check(call->volume, NULL, call->problem);
}

int terms_before_stream(struct call *call, const struct asked_terms *asked,
                        struct replica_terms *terms)
{
    open_volume_lock_changes(call->opened);
    replica_terms_load(call->volume, terms);
    const bool is_new = takes_defaults(call->volume, terms);
    decide(call->volume, asked, terms);
    const int error = check_asked(call, asked)
                          ?: (is_new ? replica_terms_store(call->volume, terms, call->problem) : 0);
    open_volume_unlock_changes(call->opened);
    if (!error && is_new && (asked->lock_ms == TERM_NOT_GIVEN || asked->keep_ms == TERM_NOT_GIVEN))
        call_notice(call, "the new replica %s; --lock and --keep on its side change that",
                    terms_describe(terms->lock_ms, terms->keep_ms).text);
    return error;
}

static bool are_shorter(const struct replica_terms *now, const struct replica_terms *before)
{
    return now->lock_ms < before->lock_ms ||
           (now->keep_ms && (!before->keep_ms || now->keep_ms < before->keep_ms));
}

int terms_after_run(struct call *call, const struct asked_terms *asked, uint64_t max_lag_ms,
                    struct replica_terms *terms)
{
    struct volume_status status;
    struct replica_terms before;
    open_volume_lock_changes(call->opened);
    volume_status(call->volume, &status);
    replica_terms_load(call->volume, &before);
    decide(call->volume, asked, terms);
    terms->max_lag_ms = max_lag_ms ?: terms->max_lag_ms;
    terms->updated_wall_ms = (uint64_t)wall_clock_ms();
    terms->updated_ms = status.clock_ms;
    const int error =
        check_asked(call, asked) ?: replica_terms_store(call->volume, terms, call->problem);
    open_volume_unlock_changes(call->opened);
    if (error)
        return error;
    if (status.snapshots && are_shorter(terms, &before))
        call_record(
            call, "terms-shortened",
            json_pack("{s:s}", "terms", terms_describe(terms->lock_ms, terms->keep_ms).text));
    growth_record(call->opened, call->volume);
    return 0;
}

/* An intruder who could raise the limit at will would then stop replicating, unnoticed. */
static uint64_t bound_senders_lag(struct volume *volume, uint64_t wished_ms)
{
    struct replica_terms terms;
    replica_terms_load(volume, &terms);
    return min_u64(wished_ms, max_u64(terms.max_lag_ms, SENDERS_LAG_MAX_MS));
}

/* Also when there was nothing to send, so that the replica of an idle volume is not stale. */
static int run_settle(struct call *call)
{
    struct asked_terms asked = {TERM_NOT_GIVEN, TERM_NOT_GIVEN};
    json_int_t wished_ms = 0, own_ms = 0;
    struct replica_terms terms;
    int error = call_unpack(call, "{s?I, s?I, s?I, s?I}", "lock_ms", &asked.lock_ms, "keep_ms",
                            &asked.keep_ms, "max_lag_ms", &wished_ms, "own_max_lag_ms", &own_ms);
    if (!error)
        error = terms_after_run(
            call, &asked, (uint64_t)own_ms ?: bound_senders_lag(call->volume, (uint64_t)wished_ms),
            &terms);
    if (error)
        return error;
    struct volume_status status;
    volume_status(call->volume, &status);
    return call_reply(call, "{s:I, s:I, s:I, s:b, s:I}", "lock_ms", (json_int_t)terms.lock_ms,
                      "keep_ms", (json_int_t)terms.keep_ms, "room_bytes",
                      (json_int_t)status.room_bytes, "short_of_space",
                      status.room_bytes < (status.used_bytes + status.room_bytes) / 10, "days_left",
                      (json_int_t)growth_forecast(call->volume, &status));
}

const struct operation terms_operations[] = {
    {"replica.settle", ROLE_RECEIVER, NEEDS_WRITE, run_settle},
    {0},
};
