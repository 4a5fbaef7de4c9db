/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading the log, reporting to it, and copying it to a replica. None of it needs the key. */
#include "common/members.h"
#include "log/log_copies.h"
#include "log/log_kinds.h"
#include "log/log_reading.h"
#include "ops/recording.h"
#include "ops/replication.h"
#include "stream/receive.h"
#include "volume/acts.h"

#include <string.h>

#define DETAILS_MAX 16

static int explain_failure(struct call *call, int error)
{
    if (!error || call->problem->text[0] || error == -EINTR)
        return error;
    return problem_set(call->problem, error, "cannot use the log of %s: %s",
                       open_volume_name(call->opened), error_text(error));
}

static int enter(struct call *call, struct log_area *area, unsigned rings)
{
    return logbook_enter(open_volume_logbook(call->opened), area, rings);
}

static int leave(struct call *call, struct log_area *area, int error)
{
    logbook_leave(open_volume_logbook(call->opened), area);
    return explain_failure(call, error);
}

/* Takes `items`. Only after leaving, or a caller that stops reading would hold up every act. */
static int emit_all(struct call *call, json_t *items, int error)
{
    for (size_t i = 0; !error && i < json_array_size(items); i++)
        error = call_emit(call, json_incref(json_array_get(items, i)));
    json_decref(items);
    return error;
}

static struct log_pin pin_if_open(struct call *call)
{
    struct volume *volume = open_volume_enter(call->opened);
    const struct log_pin pin = acts_pin(volume);
    if (volume)
        open_volume_leave(call->opened);
    return pin;
}

/* A fault that a later entry has covered over lives on in the entry that recorded it. */
static void note_recorded_fault(const json_t *item, json_t *faults)
{
    const char *event = member_text(item, "event");
    if (strcmp(event, "log-damaged") == 0 || strcmp(event, "log-diverged") == 0)
        json_array_append_new(faults, json_sprintf("number %" JSON_INTEGER_FORMAT " of %s %s",
                                                   (json_int_t)member_number(item, "number"),
                                                   member_text(item, "time"),
                                                   member_text(item, "message")));
}

/* {since_ms?} -> {intact, faults}, and an item for each entry */
static int run_log_list(struct call *call)
{
    json_int_t since_ms = 0;
    int error = call_unpack(call, "{s?I}", "since_ms", &since_ms);
    if (error)
        return error;
    const struct log_pin pin = pin_if_open(call);
    struct log_area area, loaded;
    error = enter(call, &area, RINGS_OWN | RINGS_COPIED);
    /* The memory is taken over, so that a slow reader holds up no act. */
    loaded = area;
    area = (struct log_area){0};
    error = leave(call, &area, error);

    json_t *faults = error ? NULL : log_faults(&loaded, &pin, (uint64_t)since_ms), *item;
    struct log_reading reading = {.area = &loaded};
    while (!error && (item = log_read_next(&reading, (uint64_t)since_ms))) {
        note_recorded_fault(item, faults);
        error = call_emit(call, item);
    }
    if (!error)
        error =
            call_reply(call, "{s:b, s:O}", "intact", !json_array_size(faults), "faults", faults);
    json_decref(faults);
    log_area_free(&loaded);
    return error;
}

/* {event, details}, for what a command does by many operations or by none */
static int run_log_record(struct call *call)
{
    const char *event;
    json_t *details;
    const int error = call_unpack(call, "{s:s, s:o}", "event", &event, "details", &details);
    if (error)
        return error;
    const struct log_kind *kind = log_kind_find(event);
    if (!kind || !(kind->traits & (call->role == ROLE_ADMIN ? KIND_REPORTED : KIND_OF_PEERS)))
        return problem_set(call->problem, -EACCES, "the %s role may not report \"%.32s\"",
                           role_name(call->role), event);
    if (!json_is_object(details) || json_object_size(details) > DETAILS_MAX)
        return problem_set(call->problem, -EINVAL,
                           "bad arguments: the details must be an object of up to %d members",
                           DETAILS_MAX);
    json_object_del(details, "weakens");
    call_record(call, event, json_incref(details));
    return 0;
}

/* {after} -> {after}, and an item for each act that the snapshotter has yet to tell of */
static int run_log_news(struct call *call)
{
    json_int_t asked;
    int error = call_unpack(call, "{s:I}", "after", &asked);
    if (error)
        return error;
    uint64_t after = (uint64_t)asked;
    json_t *news = json_array();
    error = explain_failure(call, acts_news(call->opened, call->volume, &after, news));
    return emit_all(call, news, error) ?: call_reply(call, "{s:I}", "after", (json_int_t)after);
}

static int remember_policy(struct call *call, struct log_head *head, const json_t *policy)
{
    memset(head->policy, 0, sizeof head->policy);
    if (json_dumpb(policy, head->policy, sizeof head->policy, JSON_COMPACT) > sizeof head->policy)
        return problem_set(call->problem, -EINVAL, "bad arguments: the policy is too long");
    return 0;
}

/* {told?, policy?} -> {policy}: the snapshotter's memory, which a replica needs too */
static int run_log_remember(struct call *call)
{
    json_int_t told = -1;
    json_t *policy = NULL;
    struct log_area area;
    int error = call_unpack(call, "{s?I, s?o}", "told", &told, "policy", &policy);
    if (error)
        return error;
    error = enter(call, &area, 0);
    struct log_head *head = &area.head;
    if (told >= 0)
        head->told = htole64((uint64_t)told);
    if (!error && policy)
        error = remember_policy(call, head, policy);
    /* A new head would hide that the old one was lost. The next entry records that first. */
    if (!error && (policy || told >= 0) && !log_head_is_lost(&area))
        error = log_area_commit(&area);
    if (!error)
        error = call_reply(
            call, "{s:o?}", "policy",
            json_loadb(head->policy, strnlen(head->policy, sizeof head->policy), 0, NULL));
    return leave(call, &area, error);
}

static int run_log_ends(struct call *call)
{
    struct log_area area;
    int error = call_unpack(call, "{}") ?: replica_check(call->volume, NULL, call->problem);
    if (error)
        return error;
    error = enter(call, &area, RINGS_COPIED);
    if (!error)
        error = call_reply(call, "{s:o}", "ends", log_describe_ends(&area));
    return leave(call, &area, error);
}

/* {ends} -> {diverged}, and an item for each entry that the replica lacks */
static int run_log_export(struct call *call)
{
    json_t *ends;
    struct log_area area;
    int error = call_unpack(call, "{s:o}", "ends", &ends);
    if (error)
        return error;
    json_t *entries = json_array();
    error = enter(call, &area, RINGS_OWN | RINGS_COPIED);
    if (!error)
        error = call_reply(call, "{s:b}", "diverged", log_pick_for_replica(&area, ends, entries));
    return emit_all(call, entries, leave(call, &area, error));
}

static int take_copies(struct call *call, struct log_area *area, const json_t *entries)
{
    enum log_receipt receipt = COPY_KNOWN;
    bool taken = false;
    for (size_t i = 0; receipt <= COPY_KNOWN && i < json_array_size(entries); i++) {
        receipt = log_take_copy(area, json_string_value(json_array_get(entries, i)));
        taken |= receipt == COPY_TAKEN;
    }
    const int error = taken ? log_area_commit(area) : 0;
    if (!error && receipt == COPY_MALFORMED)
        return problem_set(call->problem, -EINVAL, "an entry of the log arrived garbled");
    if (!error && receipt == COPY_NO_ROOM)
        return problem_set(call->problem, -EDQUOT,
                           "the replica has no room for more until its oldest entry is a year old; "
                           "`redoubt log` there shows what filled it");
    return error ?: call_reply(call, "{s:b}", "full", receipt == COPY_NO_ROOM_FOR_RECENT);
}

/* {entries} -> {full} */
static int run_log_import(struct call *call)
{
    json_t *entries;
    struct log_area area;
    int error = call_unpack(call, "{s:o}", "entries", &entries)
                    ?: replica_check(call->volume, NULL, call->problem);
    if (!error && (!json_is_array(entries) || json_array_size(entries) > LOG_BATCH_MAX))
        error = problem_set(call->problem, -EINVAL, "bad arguments: give up to %d entries",
                            LOG_BATCH_MAX);
    if (error)
        return error;
    error = logbook_record_faults(open_volume_logbook(call->opened), acts_pin(call->volume));
    if (error)
        return explain_failure(call, error);
    error = enter(call, &area, RINGS_COPIED);
    return leave(call, &area, error ?: take_copies(call, &area, entries));
}

const struct operation log_operations[] = {
    {"log.list", 0, NEEDS_NO_VOLUME | NEEDS_KEY_IF_GIVEN, run_log_list},
    {"log.record", ROLES_PEER, NEEDS_NO_VOLUME | NEEDS_WRITABLE_IO, run_log_record},
    {"log.news", 0, NEEDS_SERVER, run_log_news},
    {"log.remember", 0, NEEDS_SERVER, run_log_remember},
    {"log.ends", ROLE_RECEIVER, 0, run_log_ends},
    {"log.export", ROLE_SENDER, 0, run_log_export},
    {"log.import", ROLE_RECEIVER, NEEDS_WRITABLE_IO, run_log_import},
    {0},
};
