/* SPDX-License-Identifier: BSD-3-Clause */
#include "ops/check_ins.h"

#include "common/members.h"
#include "common/units.h"
#include "volume/describe.h"
#include "volume/growth.h"

#include <string.h>

#define TEST_NOTE "notify_test"
#define LAPSE_MS 30000 /* it checks in every second, but may be waiting for a slow disk */

/* Looked for once: only a snapshotter adds any, and that checks in. */
static bool has_scheduled_snapshots(const struct call *call, const json_t *notes)
{
    struct version_info info;
    bool found = member_flag(notes, SCHEDULED_NOTE);

    if (json_object_get(notes, SCHEDULED_NOTE))
        return found;
    for (uint32_t cursor = 0; !found && version_next(call->volume, &cursor, &info) == 0;)
        found = info.kind == VERSION_SNAPSHOT && info.notes.origin == ORIGIN_SCHEDULE;
    open_volume_set_note(call->opened, SCHEDULED_NOTE, json_boolean(found));
    return found;
}

json_t *check_in_describe(const struct call *call, const struct volume_status *status)
{
    json_t *notes = open_volume_notes(call->opened);
    const json_t *heard = json_object_get(notes, CHECK_IN_NOTE);
    const uint64_t silent_ms =
        monotonic_ms() - (heard ? member_number(heard, "ms") : open_volume_since_ms(call->opened));
    const bool lapsed = silent_ms >= LAPSE_MS;
    json_t *described = json_null();

    if (heard || (open_volume_is_server(call->opened) && lapsed && status->writable &&
                  !status->replica && has_scheduled_snapshots(call, notes)))
        described = json_pack("{s:I, s:b, s:o, s:I, s:I, s:o}", "silent_ms", (json_int_t)silent_ms,
                              "lapsed", lapsed, "routes",
                              json_incref(json_object_get(heard, "routes")) ?: json_array(), "test",
                              (json_int_t)member_number(heard, "test"), "every_ms",
                              (json_int_t)member_number(heard, "every_ms"), "failures",
                              json_incref(json_object_get(heard, "failures")) ?: json_object());
    json_decref(notes);
    return described;
}

bool check_in_has_replica_for(const struct call *call, const char *job)
{
    json_t *notes = open_volume_notes(call->opened);
    const json_t *replicas = json_object_get(json_object_get(notes, CHECK_IN_NOTE), "replicas");
    bool found = false;

    for (size_t i = 0; i < json_array_size(replicas); i++)
        found |= strcmp(member_text(json_array_get(replicas, i), "job"), job) == 0;
    json_decref(notes);
    return found;
}

static int run_check_in(struct call *call)
{
    json_t *routes, *replicas = NULL, *failures = NULL;
    json_int_t test, every_ms = 0;
    const int error =
        call_unpack(call, "{s:o, s:I, s?I, s?o, s?o}", "routes", &routes, "test", &test, "every_ms",
                    &every_ms, "replicas", &replicas, "failures", &failures);

    if (error)
        return error;
    open_volume_set_note(call->opened, CHECK_IN_NOTE,
                         json_pack("{s:I, s:o, s:I, s:I, s:o*, s:o*}", "ms",
                                   (json_int_t)monotonic_ms(), "routes", json_deep_copy(routes),
                                   "test", test, "every_ms", every_ms, "replicas",
                                   json_deep_copy(replicas), "failures", json_deep_copy(failures)));

    struct volume_status status;

    /* A replica takes its samples at the end of each run. */
    volume_status(call->volume, &status);
    if (!status.replica)
        growth_record(call->opened, call->volume);

    json_t *notes = open_volume_notes(call->opened);
    const json_int_t wanted = (json_int_t)member_number(notes, TEST_NOTE);

    json_decref(notes);
    /* Or a snapshotter that starts later would send it again. */
    if (wanted && wanted == test)
        open_volume_set_note(call->opened, TEST_NOTE, NULL);
    return call_reply(call, "{s:I}", "test", wanted);
}

static int run_ask_for_test(struct call *call)
{
    const json_int_t test = (json_int_t)monotonic_ms();
    const int error = call_unpack(call, "{}");

    if (error)
        return error;
    open_volume_set_note(call->opened, TEST_NOTE, json_integer(test));
    return call_reply(call, "{s:I}", "test", test);
}

const struct operation check_in_operations[] = {
    {"snapshotter.check_in", 0, NEEDS_SERVER, run_check_in},
    {"snapshotter.ask_for_test", 0, NEEDS_SERVER, run_ask_for_test},
    {0},
};
