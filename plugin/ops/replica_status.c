/* SPDX-License-Identifier: BSD-3-Clause */
#include "ops/replica_status.h"

#include "common/bytes.h"
#include "common/members.h"
#include "ops/check_ins.h"
#include "ops/destinations.h"
#include "ops/replication.h"
#include "volume/describe.h"
#include "volume/growth.h"
#include "volume/mount_point.h"
#include "volume/replica_terms.h"

#include <stdlib.h>

#define FIRST_LOOK 64U
#define HOW_TO_RETIRE "if it is retired, run `redoubt replicate VOL DEST --forget`"

static bool describe_newest(struct volume *volume, struct version_info *info)
{
    struct version_id id;
    return snapshots_newest(volume, &id, 1) && version_describe(volume, id, info) == 0;
}

uint64_t newest_snapshot_age(struct volume *volume, const struct volume_status *status)
{
    struct version_info newest;
    return excess(status->clock_ms, describe_newest(volume, &newest) ? newest.arrived_ms : 0);
}

/* The place of the first of these after that generation, or `count`. Lowers `arrived_ms` to its. */
static size_t search(struct volume *volume, const struct version_id *ids, size_t count,
                     uint64_t generation, uint64_t *arrived_ms)
{
    size_t low = 0, high = count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        struct version_info info;
        if (version_describe(volume, ids[middle], &info) != 0) {
            high = middle; /* deleted a moment ago */
        } else if (info.generation > generation) {
            high = middle;
            *arrived_ms = min_u64(*arrived_ms, info.arrived_ms);
        } else {
            low = middle + 1;
        }
    }
    return low;
}

/* Status is asked for every few seconds, so this reads a few records however long the history. */
uint64_t lag_after(struct volume *volume, const struct volume_status *status, uint64_t generation)
{
    uint64_t arrived_ms = status->clock_ms;
    bool found = false;
    for (size_t most = FIRST_LOOK; !found; most *= 8) {
        struct version_id *ids = calloc(most, sizeof *ids);
        const size_t count = ids ? snapshots_newest(volume, ids, most) : 0;
        found = search(volume, ids, count, generation, &arrived_ms) > 0 || count < most;
        free(ids);
    }
    return status->clock_ms - arrived_ms;
}

/* Its own clock stands still between boots, as while a disk lies in the safe. */
json_t *own_terms_describe(struct volume *volume, const struct volume_status *status,
                           uint64_t max_lag_ms)
{
    struct replica_terms terms;
    struct version_info newest;
    replica_terms_load(volume, &terms);
    if (describe_newest(volume, &newest) && newest.arrived_ms > terms.updated_ms) {
        terms.updated_ms = newest.arrived_ms;
        terms.updated_wall_ms = max_u64(terms.updated_wall_ms, (uint64_t)newest.record.wall_ms);
    }
    const uint64_t since_wall_ms =
        max_u64(terms.updated_wall_ms, (uint64_t)status->created_wall_ms);
    const uint64_t silent_ms = max_u64(excess(status->clock_ms, terms.updated_ms),
                                       excess((uint64_t)wall_clock_ms(), since_wall_ms));
    return json_pack("{s:I, s:I, s:I, s:I}", "lock_ms", (json_int_t)terms.lock_ms, "keep_ms",
                     (json_int_t)terms.keep_ms, "max_lag_ms",
                     (json_int_t)(max_lag_ms ?: terms.max_lag_ms ?: REPLICA_LAG_DEFAULT_MS),
                     "silent_ms", (json_int_t)silent_ms);
}

static json_t *known_time(const json_t *record, const char *key)
{
    const uint64_t wall_ms = member_number(record, key);
    return wall_ms ? json_string(format_time((int64_t)wall_ms).text) : json_null();
}

static json_t *known_number(const json_t *record, const char *key)
{
    return json_is_integer(json_object_get(record, key))
               ? json_integer((json_int_t)member_number(record, key))
               : json_null();
}

static json_t *describe_record(const json_t *record, uint64_t lag_ms, uint64_t max_lag_ms)
{
    const uint64_t taken_ms = member_number(record, "snapshot_ms");
    return json_pack(
        "{s:s, s:b, s:o, s:o, s:o, s:I, s:I, s:o, s:o, s:b, s:o, s:o, s:o, s:o, s:o}",
        "destination",
        member_text(record, "destination"), "scheduled", member_flag(record, "scheduled"),
        "snapshot", describe_optional(member_text(record, "snapshot")), "snapshot_time",
        known_time(record, "snapshot_ms"), "age_ms",
        taken_ms ? json_integer((json_int_t)excess((uint64_t)wall_clock_ms(), taken_ms))
                 : json_null(),
        "lag_ms", (json_int_t)lag_ms, "max_lag_ms",
        (json_int_t)(max_lag_ms ?: member_number(record, "max_lag_ms") ?: REPLICA_LAG_DEFAULT_MS),
        "last_success", known_time(record, "success_ms"), "error",
        describe_optional(member_text(record, "error")), "same_filesystem",
        member_flag(record, "same_filesystem"), "lock_ms", known_number(record, "lock_ms"),
        "keep_ms", known_number(record, "keep_ms"), "locked_until",
        member_number(record, "lock_ms") ? known_time(record, "locked_until_ms") : json_null(),
        "room_bytes",
        known_number(record, "room_bytes"), "days_left",
        member_number(record, "days_left") < DAYS_LEFT_MAX ? known_number(record, "days_left")
                                                           : json_null());
}

static const char *state_of(const json_t *replica)
{
    if (*member_text(replica, "error"))
        return "failing";
    if (!*member_text(replica, "snapshot"))
        return "empty";
    return member_number(replica, "lag_ms") > member_number(replica, "max_lag_ms") ? "behind"
                                                                                   : "ok";
}

static json_t *warn_of_state(const json_t *replica)
{
    const char *name = member_text(replica, "destination"), *state = member_text(replica, "state");
    if (strcmp(state, "failing") == 0)
        return json_sprintf("replication to %s %s: %s", name,
                            *member_text(replica, "snapshot") ? "fails" : "has never worked",
                            member_text(replica, "error"));
    if (strcmp(state, "empty") == 0)
        return json_sprintf("the replica %s has no snapshot yet", name);
    if (strcmp(state, "behind") == 0)
        return json_sprintf(
            "the replica %s is behind by %s; bring it up to date, or " HOW_TO_RETIRE, name,
            format_duration(member_number(replica, "lag_ms")).text);
    return NULL;
}

/* A bucket's locks run on the calendar, and only a run renews them. */
static bool locks_are_ending(const json_t *record)
{
    const uint64_t until_ms = member_number(record, "locked_until_ms");
    const uint64_t lock_ms = member_number(record, "lock_ms");
    return until_ms && excess(until_ms, (uint64_t)wall_clock_ms()) < lock_ms - lock_ms / 3;
}

static json_t *warn_of_locks(const json_t *record)
{
    const uint64_t until_ms = member_number(record, "locked_until_ms");
    const uint64_t left_ms = excess(until_ms, (uint64_t)wall_clock_ms());
    if (!locks_are_ending(record))
        return NULL;
    return json_sprintf("the locks in %s %s out at %s, and anyone with its credentials can then "
                        "delete it; `redoubt replicate` renews them%s%s",
                        member_text(record, "destination"), left_ms ? "run" : "ran",
                        format_time((int64_t)until_ms).text,
                        *member_text(record, "error") ? ", but fails: " : "",
                        member_text(record, "error"));
}

static json_t *warn_of_lapse(const json_t *record)
{
    const uint64_t lapsed_ms = member_number(record, "lapsed_ms");
    if (!lapsed_ms)
        return NULL;
    return json_sprintf("the locks in %s had run out at %s, so it may have been altered; check it "
                        "once with `redoubt replicate VOL DEST --verify`",
                        member_text(record, "destination"), format_time((int64_t)lapsed_ms).text);
}

static json_t *warn_of_space(const json_t *replica, const json_t *record)
{
    const json_t *days = json_object_get(replica, "days_left");
    const char *name = member_text(replica, "destination");
    const struct phrase room = format_size(member_number(replica, "room_bytes"));
    static const char advice[] = "raise its capacity with `redoubt resize`, or shorten its --keep";
    if (json_is_integer(days) && json_integer_value(days) < DAYS_LEFT_WARNING)
        return json_sprintf("the replica %s is full in %s at the present rate, with %s left; %s",
                            name, days_in_words((uint64_t)json_integer_value(days)).text, room.text,
                            advice);
    if (member_flag(record, "short_of_space"))
        return json_sprintf("the replica %s has only %s left; %s", name, room.text, advice);
    return NULL;
}

static bool any_lies_elsewhere(const json_t *records)
{
    for (size_t i = 0; i < json_array_size(records); i++)
        if (member_number(json_array_get(records, i), "generation") &&
            !member_flag(json_array_get(records, i), "same_filesystem"))
            return true;
    return false;
}

/* All that shows of a disk that was missing from the first run on, and is not in /etc/fstab. */
static json_t *warn_of_system_disk(const json_t *record)
{
    const char *name = member_text(record, "destination");
    if (strcmp(member_text(record, "mount"), "/") != 0 || member_flag(record, "same_filesystem") ||
        !(path_is_below(name, "/mnt") || path_is_below(name, "/media")))
        return NULL;
    return json_sprintf("the replica %s is on the system's own disk; mount the backup disk there, "
                        "or keep the replica outside /mnt and /media",
                        name);
}

static json_t *warning_for(const json_t *replica, const json_t *record, const json_t *records)
{
    json_t *warning = warn_of_locks(record)
                          ?: warn_of_state(replica)
                          ?: warn_of_lapse(record)
                          ?: warn_of_space(replica, record)
                          ?: warn_of_system_disk(record);
    if (warning || !member_flag(record, "same_filesystem") || any_lies_elsewhere(records))
        return warning;
    return json_sprintf("the replica %s is on the volume's own filesystem, which is no protection; "
                        "keep one on another disk or machine",
                        member_text(replica, "destination"));
}

/*
 * Of disks that take turns, one is always in the safe. And a copy that was made from a replica only
 * once is a recovery, which nobody means to keep up.
 */
static bool is_resting(const json_t *record, const json_t *records,
                       const struct volume_status *status)
{
    return record != destinations_latest(records, member_number(record, "holder")) ||
           (status->replica && member_number(record, "runs") < 2 && !*member_text(record, "error"));
}

/* A replica of the policy counts from the start, even if no run has ever reached it. */
static void add_scheduled(json_t *records, const json_t *replica, const json_t *failures)
{
    const uint64_t holder = holder_for(member_text(replica, "address"), 0);
    if (!destinations_latest(records, holder))
        json_array_append_new(records, json_pack("{s:I}", "holder", (json_int_t)holder));
    json_t *record = destinations_latest(records, holder);
    json_object_set_new(record, "destination", json_string(member_text(replica, "label")));
    json_object_set_new(record, "scheduled", json_true());
    json_t *failure = json_object_get(failures, member_text(replica, "job"));
    if (failure && !*member_text(record, "error"))
        json_object_set(record, "error", failure);
}

json_t *replicas_describe(const struct call *call, const struct volume_status *status,
                          uint64_t max_lag_ms)
{
    json_t *records = destinations_load(call), *replicas = json_array();
    json_t *notes = open_volume_notes(call->opened);
    const json_t *check_in = json_object_get(notes, CHECK_IN_NOTE);
    const json_t *scheduled = status->replica ? NULL : json_object_get(check_in, "replicas");
    for (size_t i = 0; i < json_array_size(scheduled); i++)
        add_scheduled(records, json_array_get(scheduled, i), json_object_get(check_in, "failures"));
    json_decref(notes);
    for (size_t i = 0; i < json_array_size(records); i++) {
        const json_t *record = json_array_get(records, i);
        const bool resting = is_resting(record, records, status);
        json_t *replica = describe_record(
            record, lag_after(call->volume, status, member_number(record, "generation")),
            max_lag_ms);
        json_object_set_new(replica, "state", json_string(resting ? "resting" : state_of(replica)));
        json_object_set_new(replica, "locks_ending", json_boolean(locks_are_ending(record)));
        json_t *warning = resting ? NULL : warning_for(replica, record, records);
        json_object_set_new(replica, "warning", warning ?: json_null());
        json_array_append_new(replicas, replica);
    }
    json_decref(records);
    return replicas;
}
