/* SPDX-License-Identifier: BSD-3-Clause */
/* Raising and ending an alarm, and the rest of what a file server may ask for. */
#include "ops/operation.h"

#include "common/bytes.h"
#include "common/units.h"
#include "ops/recording.h"
#include "volume/alarm_state.h"
#include "volume/describe.h"
#include "volume/write_loss.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define CLEAN_SNAPSHOTS_LOCKED 3
/* Each report costs a checkpoint and runs the hook, so a flood of them must come to an end. */
#define REPORTS_PER_ALARM 8

/* Shortens at a character's boundary, and leaves nothing that a terminal or a log would obey. */
static void copy_reason(char reason[ALARM_REASON_BYTES], const char *text)
{
    size_t length = min_u64(strlen(text), ALARM_REASON_BYTES - 1);

    while (length > 0 && (text[length] & 0xc0) == 0x80)
        length--;
    memset(reason, 0, ALARM_REASON_BYTES);
    snprintf(reason, ALARM_REASON_BYTES, "%.*s", (int)length, text);
    for (size_t i = 0; i < length; i++) {
        uint8_t byte = (uint8_t)reason[i];

        if (byte == 0xc2 && (uint8_t)reason[i + 1] < 0xa0)
            reason[i] = reason[i + 1] = '?';
        else if (byte < ' ' || byte == 0x7f)
            reason[i] = ' ';
    }
}

static uint64_t next_serial(const struct alarm *alarm)
{
    return max_u64(max_u64(alarm->first.serial, alarm->latest.serial), alarm->acknowledged_serial) +
           1;
}

/* The least generation that a snapshot taken from now on can have. */
static uint64_t next_generation(const struct volume_status *status)
{
    return status->generation + 1;
}

static int reply_alarm(struct call *call, const struct alarm *alarm)
{
    return call_reply(call, "{s:o}", "alarm", alarm_describe(alarm));
}

static int run_alarm_status(struct call *call)
{
    struct volume_status status;
    struct alarm alarm;
    int error = call_unpack(call, "{}");

    if (error)
        return error;
    alarm_load(call->volume, &alarm);
    volume_status(call->volume, &status);
    error = reply_alarm(call, &alarm);
    if (error || call->role != ROLE_ADMIN)
        return error;
    error = call_reply(call, "{s:o}", "write_loss", write_loss_describe(&alarm.write_loss));
    if (error)
        return error;
    return call_reply(
        call, "{s:{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:b, s:I, s:I, s:I}}", "memory",
        "accepted_snapshot", (json_int_t)alarm.accepted_snapshot, "lock_ms",
        (json_int_t)alarm.lock_ms, "clock_ms", (json_int_t)status.clock_ms, "suspect_from",
        (json_int_t)alarm.suspect_from, "accepted_below", (json_int_t)alarm.accepted_below,
        "acknowledged_serial", (json_int_t)alarm.acknowledged_serial, "announced_serial",
        (json_int_t)alarm.announced_serial, "blindness_told", alarm.blindness_told != 0,
        "scrubbed_ms", (json_int_t)alarm.scrubbed_ms, "validated_ms",
        (json_int_t)alarm.validated_ms, "announced_losses", (json_int_t)alarm.write_loss.announced);
}

/* The server chooses the name, so that a caller cannot take one that the schedule needs. */
static int take_snapshot(struct call *call, struct version_notes notes, struct version_info *made)
{
    struct volume_status status;
    struct version_info head;
    char name[VERSION_NAME_MAX + 1];
    struct snapshot_request request = {.name = name, .notes = notes};
    int error = version_find(call->volume, VERSION_HEAD, "", &head, call->problem);

    volume_status(call->volume, &status);
    snprintf(name, sizeof(name), "%s-%" PRIu64, origin_name(notes.origin),
             next_generation(&status));
    if (!error)
        error = snapshot_create(call->volume, head.id, &request, NULL, call->problem);
    return error ? error : version_find(call->volume, VERSION_SNAPSHOT, name, made, call->problem);
}

static int lock_last_clean(struct call *call, const struct alarm *alarm)
{
    struct version_info at;
    unsigned locked = 0;
    int error = alarm_last_clean(call->volume, alarm, &at);

    for (; !error && locked < CLEAN_SNAPSHOTS_LOCKED; locked++) {
        error = snapshot_lock(call->volume, at.id, alarm->lock_ms, call->problem);
        if (error && error != -EPERM) /* which says that it is locked for longer */
            return error;
        error = snapshot_before(call->volume, &at, &at);
    }
    if (error && error != -ENOENT)
        return problem_set(call->problem, error, "cannot find the last clean snapshots: %s",
                           error_text(error));
    return 0;
}

static int mark_suspects(struct call *call, const struct alarm *alarm)
{
    struct version_info info;
    uint32_t cursor = 0;
    int error = 0;

    while (!error && version_next(call->volume, &cursor, &info) == 0) {
        if (info.kind != VERSION_SNAPSHOT || info.generation < alarm->suspect_from ||
            info.notes.verdict == VERDICT_SUSPECT)
            continue;
        info.notes.verdict = VERDICT_SUSPECT;
        error = snapshot_set_notes(call->volume, info.id, info.notes, call->problem);
    }
    return error;
}

/* Keeps what is still whole at this moment: an attack that is under way has not reached it all. */
static void snapshot_the_scene(struct call *call)
{
    struct version_notes notes = {.origin = ORIGIN_ALARM, .verdict = VERDICT_SUSPECT};
    struct version_info made;

    if (take_snapshot(call, notes, &made) != 0)
        call_notice(call, "the alarm took no snapshot: %s", call->problem->text);
}

static bool is_news(const struct alarm *alarm, const struct alarm_report *report)
{
    return report->serial - alarm->first.serial < REPORTS_PER_ALARM &&
           strcmp(report->reason, alarm->first.reason) != 0 &&
           (alarm->latest.serial < alarm->first.serial ||
            strcmp(report->reason, alarm->latest.reason) != 0);
}

/* The snapshotter paces its own reports. */
static bool add_report(struct alarm *alarm, struct alarm_report report, uint64_t clock_ms)
{
    report.serial = next_serial(alarm);
    if (!alarm_is_active(alarm)) {
        alarm->first = report;
        alarm->raised_count++;
        alarm->raised_ms = clock_ms;
        alarm->raised_wall_ms = (uint64_t)wall_clock_ms();
        alarm->suspect_from = INT64_MAX;
        return true;
    }
    if (report.source == ALARM_FROM_DETECTION || is_news(alarm, &report))
        alarm->latest = report;
    return false;
}

static int raise_alarm(struct call *call, struct alarm_report report, uint64_t suspect_from)
{
    struct volume_status status;
    struct alarm alarm;

    alarm_load(call->volume, &alarm);
    volume_status(call->volume, &status);
    /* Judging takes a while, and the admin may have said meanwhile that all was well. */
    if (report.source == ALARM_FROM_DETECTION && suspect_from < alarm.accepted_below)
        return reply_alarm(call, &alarm);

    bool is_new = add_report(&alarm, report, status.clock_ms);
    bool reaches_back = suspect_from < alarm.suspect_from;

    alarm.suspect_from = min_u64(alarm.suspect_from, suspect_from);

    /* Stored first: it holds the snapshots, which keeps them safe if the rest fails. */
    int error = alarm_store(call->opened, call->volume, &alarm, call->problem);

    if (!error && reaches_back)
        error = lock_last_clean(call, &alarm);
    if (!error && reaches_back)
        error = mark_suspects(call, &alarm);
    if (!error && is_new && report.source != ALARM_FROM_DETECTION)
        snapshot_the_scene(call);
    return error ? error : reply_alarm(call, &alarm);
}

static void record_report(struct call *call, const struct alarm *before, const struct alarm *after)
{
    const bool is_new = after->first.serial != before->first.serial;
    json_t *described = alarm_describe(after);
    const json_t *report = is_new ? described : json_object_get(described, "latest");

    if (is_new || after->latest.serial != before->latest.serial)
        call_record(call, is_new ? "alarm" : "alarm-report",
                    json_pack("{s:O, s:O}", "source", json_object_get(report, "source"), "reason",
                              json_object_get(report, "reason")));
    json_decref(described);
}

static int run_alarm_raise(struct call *call)
{
    struct alarm_report report = {.source = call->role == ROLE_ADMIN ? ALARM_FROM_ADMIN
                                                                     : ALARM_FROM_FILESERVER};
    const char *reason;
    const char *first_suspect = NULL;
    struct volume_status status;
    struct version_info info;
    struct alarm before, after;
    int only_if_active = false; /* for a finding, which may come just after the alarm's end */
    int again = false;          /* not a finding, so it may doubt what has been acknowledged */
    int error = call_unpack(call, "{s:s, s?s, s?b, s?b}", "reason", &reason, "first_suspect",
                            &first_suspect, "only_if_active", &only_if_active, "again", &again);

    if (error)
        return error;
    if (first_suspect && call->role != ROLE_ADMIN)
        return problem_set(call->problem, -EACCES, "only the admin may call a snapshot suspect");
    copy_reason(report.reason, reason);
    volume_status(call->volume, &status);
    info.generation = next_generation(&status);
    if (first_suspect) {
        report.source = again ? ALARM_FROM_ADMIN : ALARM_FROM_DETECTION;
        error = version_find(call->volume, VERSION_SNAPSHOT, first_suspect, &info, call->problem);
    }
    if (error)
        return error;
    open_volume_lock_changes(call->opened);
    alarm_load(call->volume, &before);
    error = only_if_active && !alarm_is_active(&before)
                ? reply_alarm(call, &before)
                : raise_alarm(call, report, info.generation);
    alarm_load(call->volume, &after);
    open_volume_unlock_changes(call->opened);
    record_report(call, &before, &after);
    return error;
}

static int run_alarm_acknowledge(struct call *call)
{
    struct volume_status status;
    struct alarm alarm;
    int error = call_unpack(call, "{}");

    if (error)
        return error;
    open_volume_lock_changes(call->opened);
    alarm_load(call->volume, &alarm);
    volume_status(call->volume, &status);

    bool was_active = alarm_is_active(&alarm);
    bool had_loss = write_loss_stands(&alarm.write_loss);

    if (was_active) {
        struct version_info newest;

        alarm.accepted_snapshot = end_of_history(call->volume, &newest) ? 0 : newest.generation;
        alarm.acknowledged_serial = next_serial(&alarm);
        alarm.acknowledged_ms = status.clock_ms;
        alarm.accepted_below = next_generation(&status);
    }
    alarm.write_loss.acknowledged = alarm.write_loss.count;
    if (was_active || had_loss)
        error = alarm_store(call->opened, call->volume, &alarm, call->problem);
    open_volume_unlock_changes(call->opened);
    if (!error && was_active)
        call_record(call, "alarm-acknowledged", NULL);
    if (!error && had_loss)
        call_record(call, "loss-acknowledged", NULL);
    if (!error && had_loss)
        call_notice(call, "the warning of lost writes is acknowledged");
    if (!error)
        error = call_reply(call, "{s:b}", "acknowledged", was_active);
    return error ? error : reply_alarm(call, &alarm);
}

static int run_watch_remember(struct call *call)
{
    struct alarm alarm;

    open_volume_lock_changes(call->opened);
    alarm_load(call->volume, &alarm);

    int error =
        call_unpack(call, "{s?I, s?I, s?I, s?I, s?I, s?I, s?I, s?I}", "announced_serial",
                    &alarm.announced_serial, "blindness_told", &alarm.blindness_told, "scrubbed_ms",
                    &alarm.scrubbed_ms, "validated_ms", &alarm.validated_ms, "lock_ms",
                    &alarm.lock_ms, "read_only", &alarm.read_only, "fileserver_quota",
                    &alarm.fileserver_quota, "announced_losses", &alarm.write_loss.announced);

    if (!error)
        error = alarm_store(call->opened, call->volume, &alarm, call->problem);
    open_volume_unlock_changes(call->opened);
    return error;
}

static int check_quota(struct call *call, const struct alarm *alarm)
{
    struct version_info info;
    uint32_t cursor = 0;
    uint64_t used = 0;

    while (version_next(call->volume, &cursor, &info) == 0)
        used += info.kind == VERSION_SNAPSHOT && info.notes.origin == ORIGIN_FILESERVER;
    if (used < alarm->fileserver_quota)
        return 0;
    return problem_set(call->problem, -EDQUOT,
                       "the file server has used its quota of %" PRIu64 " snapshots. Wait until "
                       "some expire, or raise [fileserver] quota in the storage host's policy",
                       alarm->fileserver_quota);
}

static int run_snapshot_request(struct call *call)
{
    struct version_notes notes = {.origin = ORIGIN_FILESERVER};
    struct version_info made;
    struct alarm alarm;
    int error = call_unpack(call, "{}");

    if (error)
        return error;
    open_volume_lock_changes(call->opened);
    alarm_load(call->volume, &alarm);
    notes.verdict = alarm_is_active(&alarm) ? VERDICT_SUSPECT : VERDICT_NONE;
    error = check_quota(call, &alarm);
    if (!error)
        error = take_snapshot(call, notes, &made);
    open_volume_unlock_changes(call->opened);
    return error ? error : call_reply(call, "{s:s}", "name", made.record.name);
}

const struct operation alarm_operations[] = {
    {"alarm.status", ROLE_FILESERVER, 0, run_alarm_status},
    {"alarm.raise", ROLE_FILESERVER, NEEDS_WRITE, run_alarm_raise},
    {"alarm.acknowledge", 0, NEEDS_WRITE, run_alarm_acknowledge},
    {"snapshot.request", ROLE_FILESERVER, NEEDS_WRITE, run_snapshot_request},
    {"watch.remember", 0, NEEDS_WRITE, run_watch_remember},
    {0},
};
