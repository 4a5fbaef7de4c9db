/* SPDX-License-Identifier: BSD-3-Clause */
/* What stays on either side of a replication: holds, a replica's locks, and its pruning. */
#include "ops/replication.h"

#include "common/bytes.h"
#include "common/members.h"
#include "common/units.h"
#include "ops/destinations.h"
#include "ops/recording.h"
#include "ops/restore_tests.h"
#include "stream/receive.h"
#include "volume/describe.h"

#include <errno.h>
#include <stdlib.h>

#define HOLDS_PER_HOLDER 2 /* the last common snapshot, and the one on its way */
#define PRUNE_FIRST_LOOK 16
#define DISK_MASK (((uint64_t)1 << HOLDER_DISK_BITS) - 1)

uint64_t holder_for(const char *address, uint64_t disk)
{
    uint8_t hash[HASH_BYTES];
    hash_labelled("redoubt holder", address, strlen(address), hash);
    /* Positive as a JSON integer, and never HOLDER_ARRIVAL. */
    uint64_t destination = get_le64(hash) >> 2 | (uint64_t)1 << 62;
    return (destination & ~DISK_MASK) | (disk & DISK_MASK);
}

static bool is_held_by(const struct version_info *info, uint64_t holder)
{
    for (unsigned i = 0; i < VERSION_HOLDS_MAX; i++)
        if (info->holds[i] == holder)
            return true;
    return false;
}

static bool is_among(struct version_id id, const struct version_id *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (ids[i].serial == id.serial)
            return true;
    return false;
}

int move_holds(struct volume *volume, uint64_t holder, const struct version_id *snapshots,
               size_t count, struct problem *problem)
{
    struct version_info info;
    int error = 0;
    /* The new ones first, so that no moment leaves nothing held. */
    for (size_t i = 0; !error && i < count; i++) {
        if (version_describe(volume, snapshots[i], &info) != 0 || !is_held_by(&info, holder))
            error = snapshot_hold(volume, snapshots[i], holder, true, problem);
        if (error == -ESTALE) /* pruned a moment ago, which the sender will find out */
            error = 0;
    }
    for (uint32_t cursor = 0; !error && version_next_held(volume, &cursor, &info) == 0;)
        if (is_held_by(&info, holder) && !is_among(info.id, snapshots, count))
            error = snapshot_hold(volume, info.id, holder, false, problem);
    return error;
}

int release_holds(struct volume *volume, uint64_t holder, uint64_t mask, unsigned *released,
                  struct problem *problem)
{
    struct version_info info;
    *released = 0;
    for (uint32_t cursor = 0; version_next_held(volume, &cursor, &info) == 0;) {
        for (unsigned i = 0; i < VERSION_HOLDS_MAX; i++) {
            if (!info.holds[i] || (info.holds[i] & mask) != (holder & mask))
                continue;
            int error = snapshot_hold(volume, info.id, info.holds[i], false, problem);
            if (error)
                return error;
            ++*released;
        }
    }
    return 0;
}

static int run_replica_hold(struct call *call)
{
    json_int_t holder;
    const char *names[HOLDS_PER_HOLDER] = {0};
    int error = call_unpack(call, "{s:I, s?s, s?s}", "holder", &holder, "base", &names[0], "next",
                            &names[1]);
    if (error)
        return error;
    if ((uint64_t)holder <= HOLDER_ARRIVAL)
        return problem_set(call->problem, -EINVAL, "that holder is reserved");
    struct volume_status status;
    volume_status(call->volume, &status);
    if (!status.writable)
        return call_reply(call, "{s:b}", "held", false);

    struct version_id snapshots[HOLDS_PER_HOLDER];
    size_t count = 0;
    struct version_info info;
    for (size_t i = 0; i < HOLDS_PER_HOLDER; i++)
        if (names[i] && version_find(call->volume, VERSION_SNAPSHOT, names[i], &info, NULL) == 0)
            snapshots[count++] = info.id;
    error = move_holds(call->volume, (uint64_t)holder, snapshots, count, call->problem);
    /* A promoted volume keeps its last arrival for failback, until it has a base of its own. */
    if (!error && !status.replica && names[0])
        error = move_holds(call->volume, HOLDER_ARRIVAL, NULL, 0, call->problem);
    return error ? error : call_reply(call, "{s:b}", "held", true);
}

/* A puller, or a replica of which only the hold is known, goes by the name that status shows. */
static json_int_t holder_by_name(struct call *call, const char *name, json_int_t holder)
{
    json_t *records = destinations_load(call);
    if (!destinations_latest(records, (uint64_t)holder))
        for (size_t i = 0; i < json_array_size(records); i++)
            if (strcmp(member_text(json_array_get(records, i), "destination"), name) == 0)
                holder = (json_int_t)member_number(json_array_get(records, i), "holder");
    json_decref(records);
    return holder;
}

static int run_replica_release(struct call *call)
{
    json_int_t holder = 0;
    unsigned released = 0;
    const char *name = NULL;
    int error = call_unpack(call, "{s?I, s?s}", "holder", &holder, "name", &name);
    if (!error && name)
        holder = holder_by_name(call, name, holder);
    if (!error)
        error = release_holds(call->volume, (uint64_t)holder, holder ? ~DISK_MASK : 0, &released,
                              call->problem);
    if (released)
        call_record(call, "holds-released", json_pack("{s:i}", "count", (int)released));
    if (!error)
        error = restore_tests_forget(call, (uint64_t)holder)
                    ?: destinations_forget(call, (uint64_t)holder);
    return error ? error : call_reply(call, "{s:i}", "released", (int)released);
}

/* The grant counts from arrival, so asking again and again cannot keep a snapshot for ever. */
static int run_replica_lock(struct call *call)
{
    const char *name;
    json_int_t asked_ms, grant_ms;
    struct version_info info;
    int error = call_unpack(call, "{s:s, s:I, s:I}", "name", &name, "lock_ms", &asked_ms,
                            "grant_ms", &grant_ms);
    if (!error)
        error = replica_check(call->volume, NULL, call->problem);
    if (!error)
        error = version_find(call->volume, VERSION_SNAPSHOT, name, &info, call->problem);
    if (error)
        return error;

    struct volume_status status;
    volume_status(call->volume, &status);
    uint64_t locked_ms = excess(info.locked_until_ms, status.clock_ms);
    uint64_t allowed_ms = excess(info.arrived_ms + (uint64_t)grant_ms, status.clock_ms);
    uint64_t lock_ms = min_u64(min_u64((uint64_t)asked_ms, allowed_ms), LOCK_MS_MAX);
    if (!lock_ms && !locked_ms)
        return problem_set(call->problem, -EPERM,
                           "the replica lets its sender lock a snapshot for %s after it arrived: "
                           "raise --grant-lock in its 'redoubt remote receiver' command",
                           format_duration((uint64_t)grant_ms).text);
    if (lock_ms > locked_ms)
        error = snapshot_lock(call->volume, info.id, lock_ms, call->problem);
    if (error && error != -EPERM)
        return error;
    return call_reply(call, "{s:I}", "lock_remaining_ms", (json_int_t)max_u64(lock_ms, locked_ms));
}

struct pruning {
    uint64_t keep_ms;
    bool dry_run;
    json_t *pruned;
};

/*
 * A snapshot goes once the next one has been here for `keep_ms`. Its own age would not do: after a
 * long silence, one stream of rubbish would push out the last good snapshot at once.
 * Returns 1 if it came to a snapshot that is too young, and so has left no others to prune.
 */
static int prune_among(struct volume *volume, const struct version_id *ids, size_t count,
                       const struct pruning *pruning, struct problem *problem)
{
    struct volume_status status;
    volume_status(volume, &status);
    int error = 0;
    for (size_t i = 0; !error && i + 1 < count; i++) {
        struct version_info info, next;
        if (version_describe(volume, ids[i], &info) != 0 ||
            version_describe(volume, ids[i + 1], &next) != 0)
            continue;
        if (excess(status.clock_ms, next.arrived_ms) < pruning->keep_ms)
            return 1;
        if (info.locked_until_ms > status.clock_ms || !all_zero(info.holds, sizeof info.holds))
            continue;
        error = pruning->dry_run ? 0 : version_delete(volume, ids[i], problem);
        if (!error)
            json_array_append_new(pruning->pruned, json_string(info.record.name));
        else if (error == -EPERM || error == -EBUSY || error == -ESTALE)
            error = 0; /* somebody came first */
    }
    return error;
}

static int prune_all(struct volume *volume, const struct pruning *pruning, struct problem *problem)
{
    struct version_id *ids = NULL;
    size_t count = 0;
    int result = list_versions(volume, VERSION_SNAPSHOT, &ids, &count);
    if (result)
        return problem_set(problem, result, "cannot list the snapshots: %s", error_text(result));
    result = prune_among(volume, ids, count, pruning, problem);
    free(ids);
    return result;
}

/* This follows every arrival, and as a rule the oldest few settle it, however many there are. */
int prune_replica(struct volume *volume, uint64_t keep_ms, bool dry_run, json_t *pruned,
                  struct problem *problem)
{
    const struct pruning pruning = {keep_ms, dry_run, pruned};
    struct version_id oldest[PRUNE_FIRST_LOOK] = {0};
    const size_t count = dry_run ? 0 : snapshots_oldest(volume, oldest, PRUNE_FIRST_LOOK);
    int result = prune_among(volume, oldest, count, &pruning, problem);
    if (result == 0)
        result = prune_all(volume, &pruning, problem);
    const int error = result < 0 ? result : 0;
    if (error || dry_run || !json_array_size(pruned))
        return error;
    return replica_free_deleted(volume, problem);
}

static int run_replica_prune(struct call *call)
{
    json_int_t keep_ms;
    int dry_run = false;
    int error = call_unpack(call, "{s:I, s?b}", "keep_ms", &keep_ms, "dry_run", &dry_run);
    if (error)
        return error;
    if (replica_check(call->volume, NULL, NULL) != 0)
        return problem_set(call->problem, -EROFS,
                           "only a replica is pruned this way: a primary's snapshots go by its "
                           "policy, or with 'redoubt snapshot delete'");
    json_t *pruned = json_array();
    error = prune_replica(call->volume, (uint64_t)keep_ms, dry_run, pruned, call->problem);
    if (!dry_run && json_array_size(pruned))
        call_record(call, "pruned",
                    json_pack("{s:I, s:s}", "count", (json_int_t)json_array_size(pruned), "keep",
                              format_duration((uint64_t)keep_ms).text));
    json_object_set_new(call->result, "pruned", pruned);
    return error ? error : call_reply(call, "{s:b}", "dry_run", dry_run);
}

const struct operation retention_operations[] = {
    {"replica.hold", ROLE_SENDER, NEEDS_KEY_IF_GIVEN, run_replica_hold},
    /* The same for a source that is itself a replica, and so can change without its key. */
    {"replica.hold_keyless", ROLE_SENDER, NEEDS_WRITE, run_replica_hold},
    {"replica.lock", ROLE_RECEIVER, NEEDS_WRITE, run_replica_lock},
    {"replica.release", 0, NEEDS_WRITE, run_replica_release},
    {"replica.prune", 0, NEEDS_WRITE, run_replica_prune},
    {0},
};
