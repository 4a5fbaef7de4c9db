/* SPDX-License-Identifier: BSD-3-Clause */
/* What a run of replication asks its source before it starts, and leaves there on record. */
#include "ops/destinations.h"

#include "common/escape.h"
#include "common/members.h"
#include "common/units.h"
#include "common/words.h"
#include "ops/replication.h"
#include "volume/describe.h"
#include "volume/mount_point.h"

#include <errno.h>

struct replica_note {
    json_int_t holder;
    const char *destination;
    json_t *facts;
    int finished;
};

/* Copying from a replica is a recovery, which may go anywhere, unless it has become a habit here.
 */
static bool is_recovery(struct call *call, const json_t *record)
{
    struct volume_status status;
    volume_status(call->volume, &status);
    return status.replica && (call->role != ROLE_ADMIN || member_number(record, "runs") < 2);
}

/* {holder} -> what is on record of that destination, and the source's own {filesystem} */
static int run_recall(struct call *call)
{
    json_int_t holder;
    int error = call_unpack(call, "{s:I}", "holder", &holder);
    if (error)
        return error;
    json_t *records = destinations_load(call);
    const json_t *record = destinations_latest(records, (uint64_t)holder);
    error = call_reply(call, "{s:b, s:s, s:I, s:o*}", "known", record && !is_recovery(call, record),
                       "mount", member_text(record, "mount"), "max_lag_ms",
                       (json_int_t)member_number(record, "max_lag_ms"), "filesystem",
                       filesystem_token(open_volume_path(call->opened)));
    for (const char *const *key =
             WORDS("lock_ms", "keep_ms", "shortest_keep_ms", "locked_until_ms");
         *key; key++)
        if (json_object_get(record, *key))
            json_object_set(call->result, *key, json_object_get(record, *key));
    json_decref(records);
    return error;
}

/* A puller's words reach terminals and mail. */
static json_t *plain_text(const char *text)
{
    struct problem copy;
    problem_set(&copy, 0, "%s", text);
    text_make_printable(copy.text);
    return describe_text(copy.text);
}

/* Only what a record may have, each of its own type. */
static json_t *sift_facts(const json_t *given)
{
    static const char *const texts[] = {"mount", "error"};
    static const char *const flags[] = {"same_filesystem", "short_of_space"};
    static const char *const numbers[] = {"max_lag_ms",       "lock_ms",         "keep_ms",
                                          "shortest_keep_ms", "locked_until_ms", "lapsed_ms",
                                          "room_bytes",       "days_left"};
    json_t *facts = json_object();
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        if (json_is_string(json_object_get(given, texts[i])))
            json_object_set_new(facts, texts[i], plain_text(member_text(given, texts[i])));
    for (size_t i = 0; i < sizeof flags / sizeof *flags; i++)
        if (json_is_boolean(json_object_get(given, flags[i])))
            json_object_set_new(facts, flags[i], json_boolean(member_flag(given, flags[i])));
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        if (json_is_integer(json_object_get(given, numbers[i])))
            json_object_set_new(
                facts, numbers[i],
                json_integer((json_int_t)(member_number(given, numbers[i]) & INT64_MAX)));
    return facts;
}

static void add_common(struct volume *volume, const char *name, json_t *facts)
{
    struct version_info info = {0};
    if (*name &&
        (version_name_fault(name) || version_find(volume, VERSION_SNAPSHOT, name, &info, NULL)))
        return;
    json_object_update_new(facts, json_pack("{s:I, s:s, s:I}", "generation",
                                            (json_int_t)info.generation, "snapshot", name,
                                            "snapshot_ms", (json_int_t)info.record.wall_ms));
}

/* Moves that holder's record to the end, or adds one there. */
static json_t *take_turn(json_t *records, json_int_t holder)
{
    json_t *record = NULL;
    for (size_t i = 0; !record && i < json_array_size(records); i++) {
        if (member_number(json_array_get(records, i), "holder") == (uint64_t)holder) {
            record = json_incref(json_array_get(records, i));
            json_array_remove(records, i);
        }
    }
    if (!record)
        record = json_pack("{s:I}", "holder", holder);
    return json_array_append_new(records, record) == 0 ? record : NULL;
}

/*
 * A run that never reached a replica cannot say which disk it is about. Nor does it add a record,
 * or a mistyped path would be warned of for ever.
 */
static void apply_note(json_t *records, void *context)
{
    const struct replica_note *note = context;
    json_t *record = json_object_get(note->facts, "generation")
                         ? take_turn(records, note->holder)
                         : destinations_latest(records, (uint64_t)note->holder);
    if (!record)
        return;
    for (size_t i = 0; i < json_array_size(records); i++) {
        json_t *disk = json_array_get(records, i);
        if (!same_destination(member_number(disk, "holder"), (uint64_t)note->holder))
            continue;
        json_object_set_new(disk, "destination", plain_text(note->destination));
        json_object_del(disk, "unnamed");
    }
    if (note->finished) {
        json_object_del(record, "error");
        json_object_set_new(record, "success_ms", json_integer(wall_clock_ms()));
        json_object_set_new(
            record, "runs",
            json_integer((json_int_t)(member_number(record, "runs") & INT32_MAX) + 1));
    }
    json_object_update(record, note->facts);
}

/* `common` is the last common snapshot, or "" for none. It is left out until that is known. */
static int run_note(struct call *call)
{
    struct replica_note note = {0};
    const char *common = NULL;
    json_t *given;
    int error = call_unpack(call, "{s:I, s:s, s?s, s?b, s:o}", "holder", &note.holder,
                            "destination", &note.destination, "common", &common, "finished",
                            &note.finished, "facts", &given);
    if (error)
        return error;
    if ((uint64_t)note.holder <= HOLDER_ARRIVAL)
        return problem_set(call->problem, -EINVAL, "that holder is reserved");
    note.facts = sift_facts(given);
    if (common)
        add_common(call->volume, common, note.facts);
    error = destinations_edit(call, apply_note, &note);
    json_decref(note.facts);
    return error;
}

const struct operation destination_operations[] = {
    {"replica.recall", ROLE_SENDER, 0, run_recall},
    {"replica.note", ROLE_SENDER, 0, run_note},
    {0},
};
