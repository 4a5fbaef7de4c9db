/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/protection.h"

#include "admin/cli/command.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "common/units.h"

#include <errno.h>
#include <string.h>

#define BASELINE "bench-baseline"
#define AWAITED_PERIOD_MAX_MS 10000 /* the snapshotter judges at least this often */
#define SETTLE_LIMIT_MS 180000
#define POLL_MS 100

static int take_snapshot(const struct bench_server *server, const char *name,
                         struct problem *problem)
{
    return server_call(server, "snapshot.create",
                       json_pack("{s:s, s:b}", "name", name, "if_changed", true), NULL, problem);
}

int protection_take_baseline(const struct bench_server *server, struct problem *problem)
{
    return server_call(server, "snapshot.create", json_pack("{s:s}", "name", BASELINE), NULL,
                       problem);
}

static bool has_verdict(const json_t *snapshot)
{
    const char *verdict = member_text(snapshot, "verdict");
    return *verdict && strcmp(verdict, "none") != 0 && strcmp(verdict, "blind") != 0;
}

/* In this order, since a snapshot that comes between the two calls must be in the list. */
static int is_settled(const struct bench_server *server, bool *settled, struct problem *problem)
{
    json_t *status = NULL, *list = NULL;
    int error = server_call(server, "status", NULL, &status, problem);
    if (!error)
        error = server_call(server, "snapshot.list", NULL, &list, problem);
    const json_t *snapshots = json_object_get(list, "items");
    *settled = !member_number(json_object_get(status, "head"), "changed_bytes") &&
               has_verdict(json_array_get(snapshots, json_array_size(snapshots) - 1));
    json_decref(status);
    json_decref(list);
    return error;
}

int protection_settle(const struct bench_server *server, uint64_t period_ms,
                      struct problem *problem)
{
    const uint64_t deadline = monotonic_ms() + SETTLE_LIMIT_MS;
    for (unsigned poll = 0; monotonic_ms() < deadline; poll++, sleep_ms(POLL_MS)) {
        if (interrupted())
            return problem_set(problem, -EINTR, "interrupted");
        AUTO_FREE char *name = text_format("bench-%u", poll);
        bool settled = false;
        int error = period_ms > AWAITED_PERIOD_MAX_MS ? take_snapshot(server, name, problem) : 0;
        if (!error)
            error = is_settled(server, &settled, problem);
        if (error || settled)
            return error;
    }
    problem_set(problem, 0, "what was written got no snapshot or no verdict within %s",
                format_duration(SETTLE_LIMIT_MS).text);
    return server_blame(server, -ETIMEDOUT, problem);
}

/* Only the log tells, whenever that changes. It begins by files. */
static bool goes_by_blocks(const char *log)
{
    const char *blocks = NULL;
    for (const char *at = log; (at = strstr(at, "verdicts go by blocks")); at++)
        blocks = at;
    return blocks && !strstr(blocks, "verdicts go by files");
}

int protection_count(const struct bench_server *server, struct protection_tally *tally,
                     struct problem *problem)
{
    json_t *alarm = NULL, *list = NULL;
    AUTO_FREE char *log = NULL;
    int error = server_call(server, "alarm.status", NULL, &alarm, problem);
    if (!error)
        error = server_call(server, "snapshot.list", NULL, &list, problem);
    if (!error)
        error = file_read(server->log, &log, problem);
    *tally = (struct protection_tally){
        .alarm = member_number(json_object_get(alarm, "alarm"), "count") > 0,
        .by_blocks = log && goes_by_blocks(log)};
    const json_t *snapshots = json_object_get(list, "items"), *snapshot;
    for (size_t i = 0; (snapshot = json_array_get(snapshots, i)); i++)
        tally->verdicts = strcmp(member_text(snapshot, "name"), BASELINE) == 0
                              ? 0
                              : tally->verdicts + has_verdict(snapshot);
    json_decref(alarm);
    json_decref(list);
    return error;
}
