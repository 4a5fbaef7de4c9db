/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/log_watch.h"

#include "common/bytes.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "common/units.h"
#include "control/control_record.h"
#include "snapshotter/policy/policy_outline.h"

#include <errno.h>

#define TOLD_SINGLY_MAX 3 /* of one event by one person, in one look at the log */
#define EVENT_COST_MS MINUTE_MS
#define BURST_MS (30 * EVENT_COST_MS)

static int compare_policy(struct log_watch *watch, struct problem *problem)
{
    json_t *memory = NULL;
    int error = control_call(watch->control, "log.remember", NULL, &memory, problem);
    if (error)
        return error;
    json_t *before = json_object_get(memory, "policy"), *now = policy_outline(watch->policy);
    struct policy_change change = json_is_object(before)
                                      ? policy_compare(before, now)
                                      : (struct policy_change){.text = text_copy("the first")};
    if (change.text)
        control_record(watch->control, change.weakens ? "policy-weakened" : "policy-changed",
                       json_pack("{s:s}", "change", change.text));
    if (!json_equal(before, now))
        error = control_call(watch->control, "log.remember", json_pack("{s:O}", "policy", now),
                             NULL, problem);
    text_free(&change.text);
    json_decref(now);
    json_decref(memory);
    return error;
}

static bool are_alike(const json_t *a, const json_t *b)
{
    return strcmp(member_text(a, "event"), member_text(b, "event")) == 0 &&
           strcmp(member_text(a, "who"), member_text(b, "who")) == 0;
}

static void tell(struct log_watch *watch, const json_t *entry, size_t count)
{
    AUTO_FREE char *more = count > 1 ? text_format(", and %zu more like it", count - 1) : NULL;
    events_tell(watch->events, member_text(entry, "event"),
                json_pack("{s:s, s:s, s:I, s:I}", "who", member_text(entry, "who"), "done",
                          member_text(entry, "time"), "number",
                          (json_int_t)member_number(entry, "number"), "count", (json_int_t)count),
                "%s %s, at %s%s. See `redoubt log`", member_text(entry, "who"),
                member_text(entry, "message"), member_text(entry, "time"), more ?: "");
    watch->spent_until_ms = max_u64(watch->spent_until_ms, monotonic_ms()) + EVENT_COST_MS;
}

/* Empties `entries`. Many alike make one event, or they would push all else out of the outbox. */
static void tell_all(struct log_watch *watch, json_t *entries)
{
    while (json_array_size(entries)) {
        json_t *first = json_incref(json_array_get(entries, 0));
        size_t count = 0;
        for (size_t i = 0; i < json_array_size(entries); i++)
            count += are_alike(first, json_array_get(entries, i));
        const bool together = count > TOLD_SINGLY_MAX;
        tell(watch, first, together ? count : 1);
        for (size_t i = together ? json_array_size(entries) : 1; i-- > 0;)
            if (are_alike(first, json_array_get(entries, i)))
                json_array_remove(entries, i);
        json_decref(first);
    }
    watch->spent_until_ms =
        min_u64(watch->spent_until_ms, monotonic_ms() + BURST_MS + EVENT_COST_MS);
}

/* What was told is remembered afterwards, so a crash may repeat an event but never swallows one. */
static int send_news(struct log_watch *watch, struct problem *problem)
{
    json_t *news = NULL;
    int error = control_call(watch->control, "log.news",
                             json_pack("{s:I}", "after", (json_int_t)watch->after), &news, problem);
    json_t *entries = json_object_get(news, "items");
    if (!error)
        watch->after = member_number(news, "after");
    if (json_array_size(entries)) {
        tell_all(watch, entries);
        error = control_call(watch->control, "log.remember",
                             json_pack("{s:I}", "told", (json_int_t)watch->after), NULL, problem);
    }
    json_decref(news);
    return error;
}

int log_watch_tend(struct log_watch *watch, bool urgent, struct problem *problem)
{
    int error = watch->policy_compared ? 0 : compare_policy(watch, problem);
    watch->policy_compared = error != -ECONNRESET && error != -ENOTCONN;
    if (!error && (urgent || watch->spent_until_ms <= monotonic_ms() + BURST_MS))
        error = send_news(watch, problem);
    /* A server that is read-only, older or out of room says so in other ways. */
    return error == -EROFS || error == -ENOSYS || error == -ENOSPC ? 0 : error;
}

void log_watch_hand_over(struct log_watch *watch, const struct policy *next)
{
    json_t *before = policy_outline(watch->policy), *after = policy_outline(next);
    struct policy_change change = policy_compare(before, after);
    if (change.loses_route)
        events_tell(watch->events, "policy-weakened", NULL,
                    "the snapshotter stops, and its policy has been changed: %s. This may be the "
                    "last message by this route",
                    change.text);
    text_free(&change.text);
    json_decref(before);
    json_decref(after);
}
