/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/announce.h"

#include "common/bytes.h"
#include "common/members.h"

static void tell_alarm(struct events *events, const char *clean, const json_t *alarm)
{
    const char *source = member_text(alarm, "source");
    const bool read_only = member_flag(alarm, "read_only");

    events_tell(
        events, "alarm",
        json_pack("{s:s, s:s, s:s?, s:b}", "source", source, "reason", member_text(alarm, "reason"),
                  "last_clean", clean, "read_only", read_only),
        "ALARM from %s: %s. Last clean snapshot: %s%s%s. See `redoubt recover`, or `redoubt "
        "alarm acknowledge` if all is well",
        source, member_text(alarm, "reason"), clean ? clean : "none",
        strcmp(source, "detection") ? ", unless earlier damage is found" : "",
        read_only ? ". Writes are refused" : "");
}

static void tell_further_report(struct events *events, const char *clean, const json_t *report)
{
    const char *source = member_text(report, "source");
    const char *reason = member_text(report, "reason");

    events_tell(
        events, "alarm-report",
        json_pack("{s:s, s:s, s:s?}", "source", source, "reason", reason, "last_clean", clean),
        "further report from %s: %s. Last clean snapshot: %s", source, reason,
        clean ? clean : "none");
}

static uint64_t remembered(const json_t *status, const char *key)
{
    return member_number(json_object_get(status, "memory"), key);
}

static uint64_t newest_serial(const json_t *status)
{
    const json_t *alarm = json_object_get(status, "alarm");
    const json_t *latest = json_object_get(alarm, "latest");

    return max_u64(max_u64(member_number(alarm, "serial"), member_number(latest, "serial")),
                   remembered(status, "acknowledged_serial"));
}

static uint64_t loss_count(const json_t *status)
{
    return member_number(json_object_get(status, "write_loss"), "count");
}

static void tell_loss(struct events *events, const json_t *loss)
{
    events_tell(events, "writes-lost", json_pack("{s:s}", "cause", member_text(loss, "cause")),
                "writes may have been lost: %s. Check the files that were saved last, then run "
                "`redoubt alarm acknowledge`",
                member_text(loss, "reason"));
}

bool announcement_is_due(const json_t *status)
{
    return newest_serial(status) > remembered(status, "announced_serial") ||
           loss_count(status) > remembered(status, "announced_losses");
}

/* What was told is remembered afterwards, so a crash may repeat an alarm but never swallows one. */
int announce(struct control *control, struct events *events, struct snapshot_list *history,
             const json_t *status, struct announced *unremembered, struct problem *problem)
{
    const json_t *alarm = json_object_get(status, "alarm");
    const json_t *latest = json_object_get(alarm, "latest");
    uint64_t told = max_u64(remembered(status, "announced_serial"), unremembered->serial);
    uint64_t newest = newest_serial(status);
    int error = snapshot_list_load(control, 0, history, problem);

    if (error)
        return error;

    const struct listed_snapshot *clean = snapshot_list_find(history, history->last_clean);

    if (member_number(alarm, "serial") > told)
        tell_alarm(events, clean ? clean->name : NULL, alarm);
    if (member_number(latest, "serial") > told)
        tell_further_report(events, clean ? clean->name : NULL, latest);
    if (loss_count(status) > max_u64(remembered(status, "announced_losses"), unremembered->losses))
        tell_loss(events, json_object_get(status, "write_loss"));
    error = control_call(control, "watch.remember",
                         json_pack("{s:I, s:I}", "announced_serial", (json_int_t)newest,
                                   "announced_losses", (json_int_t)loss_count(status)),
                         NULL, problem);
    *unremembered = error ? (struct announced){newest, loss_count(status)} : (struct announced){0};
    return error;
}
