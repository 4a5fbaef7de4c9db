/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/bulletins.h"

#include "common/bytes.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "common/units.h"
#include "snapshotter/health.h"
#include "snapshotter/metrics.h"

#include <inttypes.h>
#include <string.h>

#define CHECK_IN_MS 1000

/*
 * By the wall clock, since a host may be off at night. The first call starts the period, and so
 * does a clock that has been set back.
 */
static bool period_has_passed(struct bulletins *bulletins, const char *key, uint64_t every_ms)
{
    struct courier *courier = events_courier(bulletins->events);
    const uint64_t now = wall_clock_ms(), began = courier_recall(courier, key);

    if (every_ms && (!began || began > now))
        courier_remember(courier, key, now);
    return every_ms && began && now >= began + every_ms;
}

static void restart_period(struct bulletins *bulletins, const char *key)
{
    courier_remember(events_courier(bulletins->events), key, wall_clock_ms());
}

static void remind(struct bulletins *bulletins, const json_t *alarm)
{
    struct courier *courier = events_courier(bulletins->events);

    if (!member_flag(alarm, "active")) {
        if (courier_recall(courier, "reminded"))
            courier_remember(courier, "reminded", 0);
    } else if (period_has_passed(bulletins, "reminded",
                                 bulletins->policy->notify.remind_every_ms)) {
        events_tell(bulletins->events, "alarm-reminder",
                    json_pack("{s:s}", "since", member_text(alarm, "time")),
                    "the ALARM of %s still stands: %s. See `redoubt recover`, or `redoubt alarm "
                    "acknowledge` if all is well",
                    member_text(alarm, "time"), member_text(alarm, "reason"));
        restart_period(bulletins, "reminded");
    }
}

static char *describe_warnings(const json_t *status)
{
    const json_t *warnings = json_object_get(status, "warnings");
    char *text = text_copy(json_array_size(warnings) ? "" : " No warnings.");

    for (size_t i = 0; i < json_array_size(warnings); i++)
        text_set(&text, "%s Warning: %s.", text, json_string_value(json_array_get(warnings, i)));
    return text;
}

static char *describe_replicas(const json_t *status)
{
    const json_t *replicas = json_object_get(status, "replicas");
    char *text = text_copy(member_flag(status, "replica") ? " It is a replica."
                           : json_array_size(replicas)    ? ""
                                                          : " There is no replica.");

    for (size_t i = 0; i < json_array_size(replicas); i++) {
        const json_t *replica = json_array_get(replicas, i);

        text_set(&text, "%s Replica %s: %s.", text, member_text(replica, "destination"),
                 member_text(replica, "state"));
    }
    return text;
}

static int send_digest(struct bulletins *bulletins, struct problem *problem)
{
    struct metrics metrics;
    const int error = metrics_gather(bulletins->control, &metrics, problem);

    if (error)
        return error;

    const json_t *status = metrics.status;
    const char *scrubbed = member_text(status, "scrubbed");
    AUTO_FREE char *warnings = describe_warnings(status);
    AUTO_FREE char *replicas = describe_replicas(status);

    events_tell(bulletins->events, "digest",
                json_pack("{s:s}", "health", member_text(status, "health")),
                "Health: %s.%s There are %" PRIu64 " snapshots, %" PRIu64
                " of them locked, and the newest is %s old. %s is free.%s Last scrub: %s",
                member_text(status, "health"), warnings, member_number(status, "snapshots"),
                metrics.locked, format_duration(metrics.snapshot_age_ms).text,
                format_size(member_number(status, "room_bytes")).text, replicas,
                *scrubbed ? scrubbed : "never");
    metrics_free(&metrics);
    restart_period(bulletins, "digested");
    return 0;
}

/* The others may still get through. */
static void tell_of_routes(struct bulletins *bulletins, const json_t *routes)
{
    for (unsigned i = 0; i < json_array_size(routes); i++) {
        const json_t *route = json_array_get(routes, i);
        const char *name = member_text(route, "name");
        const bool failing =
            member_number(route, "failing_ms") >= bulletins->policy->notify.grace_ms;

        if (failing == (bulletins->told_routes >> i & 1))
            continue;
        bulletins->told_routes ^= 1U << i;
        if (failing)
            events_tell(bulletins->events, "job-failed", json_pack("{s:s}", "job", name),
                        "%s keeps failing: %s. Mend that, and run `redoubt notify test`", name,
                        member_text(route, "error"));
        else
            events_tell(bulletins->events, "job-ok", json_pack("{s:s}", "job", name),
                        "%s works again", name);
    }
}

/* The reply names the latest test that `redoubt notify test` has asked for. */
static int check_in(struct bulletins *bulletins, json_t *routes, json_t *failures,
                    struct problem *problem)
{
    json_t *reply = NULL;
    const int error =
        control_call(bulletins->control, "snapshotter.check_in",
                     json_pack("{s:O, s:I, s:I, s:o*, s:O}", "routes", routes, "test",
                               (json_int_t)bulletins->test, "every_ms",
                               (json_int_t)bulletins->policy->tiers[0].every_ms, "replicas",
                               jobs_replicas(bulletins->jobs), "failures", failures),
                     &reply, problem);

    if (member_number(reply, "test") && member_number(reply, "test") != bulletins->test) {
        json_t *event = event_for_test(bulletins->volume_name);

        bulletins->test = member_number(reply, "test");
        courier_send(events_courier(bulletins->events), ERRAND_TEST, event);
        json_decref(event);
    }
    json_decref(reply);
    return error;
}

/* A heartbeat that has failed must still be tried again. */
static bool is_well(struct control *control)
{
    struct health_check check = {STATE_UNKNOWN, ""};
    json_t *status = NULL;

    if (control_call(control, "status", json_pack("{s:s}", "excused_route", "heartbeat"), &status,
                     &(struct problem){""}) == 0)
        health_judge(status, NULL, &check);
    json_decref(status);
    return check.state == STATE_OK;
}

/* It may be the only route, so whatever `status --check` would report holds it back. */
static void beat_if_well(struct bulletins *bulletins)
{
    const struct notify_settings *notify = &bulletins->policy->notify;
    const uint64_t now = monotonic_ms();

    if (!notify->heartbeat[0] || now < bulletins->next_heartbeat_ms || !is_well(bulletins->control))
        return;

    json_t *nothing = json_object();

    bulletins->next_heartbeat_ms = now + notify->heartbeat_every_ms;
    courier_send(events_courier(bulletins->events), ERRAND_HEARTBEAT, nothing);
    json_decref(nothing);
}

int bulletins_tend(struct bulletins *bulletins, const json_t *reply, json_t *failures,
                   bool protecting, struct problem *problem)
{
    const json_t *alarm = json_object_get(reply, "alarm");
    const uint64_t now = monotonic_ms();

    if (protecting)
        bulletins->in_touch_ms = now;
    if (now < bulletins->next_check_in_ms)
        return 0;
    bulletins->next_check_in_ms = now + CHECK_IN_MS;

    json_t *routes = courier_report(events_courier(bulletins->events));
    int error = check_in(bulletins, routes, failures, problem);

    tell_of_routes(bulletins, routes);
    if (protecting && !error)
        beat_if_well(bulletins);
    json_decref(routes);
    if (error || !policy_reaches_somebody(bulletins->policy))
        return error;
    remind(bulletins, alarm);
    if (period_has_passed(bulletins, "digested", bulletins->policy->notify.digest_every_ms))
        error = send_digest(bulletins, problem);
    return error;
}

void bulletins_watch_server(struct bulletins *bulletins)
{
    const uint64_t away_ms = excess(monotonic_ms(), bulletins->in_touch_ms);
    const bool away = away_ms >= bulletins->policy->notify.grace_ms;

    if (away && !bulletins->told_away)
        events_tell(bulletins->events, "server-away", NULL,
                    "for %s the server has been stopped, frozen or without its key, so no snapshot "
                    "is taken. See `redoubt status`",
                    format_duration(away_ms).text);
    if (!away && bulletins->told_away)
        events_tell(bulletins->events, "server-back", NULL, "the server is back");
    bulletins->told_away = away;
}
