/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/lapses.h"

#include "common/heap_text.h"
#include "common/members.h"
#include "common/units.h"
#include "common/words.h"
#include "volume/growth.h"

#include <glib.h>

#define URGENT_DAYS 7

static bool is_time_to_tell(struct events *events, const char *key, uint64_t every_ms)
{
    struct courier *courier = events_courier(events);
    const uint64_t now = wall_clock_ms(), told = courier_recall(courier, key);

    if (told && told <= now && now < told + every_ms)
        return false;
    courier_remember(courier, key, now);
    return true;
}

/* Not at once, or a puller that claims to fail and to work in turns could flood the routes. */
static void forget(struct events *events, const char *key)
{
    const uint64_t told = courier_recall(events_courier(events), key);

    if (told && (uint64_t)wall_clock_ms() >= told + HOUR_MS)
        courier_remember(events_courier(events), key, 0);
}

static bool is_filling(const json_t *volume)
{
    return json_is_integer(json_object_get(volume, "days_left")) &&
           member_number(volume, "days_left") < DAYS_LEFT_WARNING;
}

/* A forecast wavers from day to day, so one that comes back is no news. */
static bool is_time_for_forecast(struct events *events, const char *key, const json_t *volume)
{
    return is_time_to_tell(events, key,
                           member_number(volume, "days_left") < URGENT_DAYS ? DAY_MS : WEEK_MS);
}

static json_t *describe_filling(const json_t *volume)
{
    return json_pack("{s:O, s:O, s:O*}", "days_left", json_object_get(volume, "days_left"),
                     "room_bytes", json_object_get(volume, "room_bytes"), "replica",
                     json_object_get(volume, "destination"));
}

/* The policy's own job tells of its failures, and a first copy takes its time. */
static bool is_news(const json_t *replica)
{
    const char *state = member_text(replica, "state");

    if (strcmp(state, "empty") == 0)
        return member_number(replica, "lag_ms") > member_number(replica, "max_lag_ms");
    return strcmp(state, "failing") != 0 || !member_flag(replica, "scheduled");
}

static void tell_of_replica(struct events *events, const json_t *replica)
{
    const char *name = member_text(replica, "destination"), *state = member_text(replica, "state");
    const char *warning = member_text(replica, "warning");
    const bool filling = strcmp(state, "ok") == 0 && is_filling(replica);
    AUTO_FREE char *key = text_format("filling-%08x", g_str_hash(name));

    if (strcmp(state, "resting") == 0)
        return;
    if (member_flag(replica, "locks_ending")) {
        text_set(&key, "locks-%08x", g_str_hash(name));
        if (is_time_to_tell(events, key, DAY_MS))
            events_tell(events, "replica-warning", json_pack("{s:s}", "replica", name), "%s",
                        warning);
        return;
    }
    if (filling && is_time_for_forecast(events, key, replica))
        events_tell(events, "space-filling", describe_filling(replica), "%s", warning);
    for (const char *const *each = WORDS("ok", "behind", "failing", "empty"); *each; each++) {
        text_set(&key, "%s-%08x", *each, g_str_hash(name));
        if (!*warning || filling || strcmp(state, *each) != 0)
            forget(events, key);
        else if (is_news(replica) && is_time_to_tell(events, key, WEEK_MS))
            events_tell(events, "replica-warning", json_pack("{s:s}", "replica", name), "%s",
                        warning);
    }
}

static void tell_of_silence(struct events *events, const json_t *terms)
{
    if (member_number(terms, "silent_ms") <= member_number(terms, "max_lag_ms"))
        forget(events, "stale");
    else if (is_time_to_tell(events, "stale", WEEK_MS))
        events_tell(events, "replica-warning", NULL,
                    "this replica has not been brought up to date for %s. See `redoubt status` on "
                    "its source",
                    format_duration(member_number(terms, "silent_ms")).text);
}

/* At once, since users cannot work, where a server that is merely away gets its time of grace. */
static void tell_of_key(struct events *events, const json_t *status)
{
    struct courier *courier = events_courier(events);
    const char *awaited = member_text(json_object_get(status, "notes"), "key_awaited");

    if (member_flag(status, "key_loaded") && courier_recall(courier, "keyless")) {
        courier_remember(courier, "keyless", 0);
        events_tell(events, "key-ok", NULL, "the server has its key now");
    }
    if (!member_flag(status, "key_loaded") && *awaited &&
        is_time_to_tell(events, "keyless", DAY_MS))
        events_tell(events, "key-needed", NULL,
                    "the server waits for its key, and nobody can use the volume: %s. `redoubt key "
                    "load` takes a passphrase or the recovery key",
                    awaited);
}

void lapses_tell(struct events *events, const json_t *status)
{
    const json_t *replicas = json_object_get(status, "replicas");

    if (is_filling(status) && !member_flag(status, "full") &&
        is_time_for_forecast(events, "filling", status))
        events_tell(events, "space-filling", describe_filling(status),
                    "full in %s at the present rate, with %s left. Raise the capacity with "
                    "`redoubt resize`, free space on the host, or keep less history",
                    days_in_words(member_number(status, "days_left")).text,
                    format_size(member_number(status, "room_bytes")).text);
    for (size_t i = 0; i < json_array_size(replicas); i++)
        tell_of_replica(events, json_array_get(replicas, i));
    tell_of_key(events, status);
    tell_of_silence(events, json_object_get(status, "terms"));
}
