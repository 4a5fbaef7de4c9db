/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/evidence/dossier.h"

#include "common/bytes.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

static uint64_t day_of(const json_t *entry)
{
    return member_number(entry, "time_ms") / DAY_MS;
}

const json_t *dossier_next(const struct dossier *dossier, const char *event, size_t *place)
{
    const json_t *entry;
    while ((entry = json_array_get(dossier->entries, (*place)++)))
        if (day_of(entry) - dossier->first_day < dossier->days &&
            (!event || entry_is(entry, event)))
            return entry;
    return NULL;
}

static bool is_whole(const struct dossier *dossier, unsigned day)
{
    const uint64_t start_ms = (dossier->first_day + day) * DAY_MS;
    return day < dossier->days && start_ms >= dossier->began_ms &&
           start_ms + DAY_MS <= dossier->now_ms;
}

unsigned calendar_next_gap(const struct dossier *dossier, const struct calendar *calendar,
                           unsigned *day)
{
    unsigned length = 0;
    while (*day < dossier->days && (!is_whole(dossier, *day) || calendar->marks[*day] & DAY_GOOD))
        ++*day;
    while (is_whole(dossier, *day + length) && !(calendar->marks[*day + length] & DAY_GOOD))
        length++;
    return length;
}

void dossier_calendar(const struct dossier *dossier, const char *event, const char *destination,
                      struct calendar *calendar)
{
    const json_t *entry;
    *calendar = (struct calendar){0};
    for (size_t place = 0; (entry = dossier_next(dossier, event, &place));) {
        if (destination && strcmp(member_text(entry, "destination"), destination) != 0)
            continue;
        /* A scrub of the volume that sent it says nothing of this one. */
        if (entry_is(entry, "scrub") && json_object_get(entry, "received"))
            continue;
        calendar->last = entry;
        calendar->last_good = entry_failed(entry) ? calendar->last_good : entry;
        calendar->marks[day_of(entry) - dossier->first_day] |=
            entry_failed(entry) ? DAY_BAD : DAY_GOOD;
    }
    for (unsigned day = 0; day < dossier->days; day++) {
        calendar->good_days += (calendar->marks[day] & DAY_GOOD) != 0;
        calendar->bad_days += (calendar->marks[day] & DAY_BAD) != 0;
    }
    for (unsigned day = 0, length; (length = calendar_next_gap(dossier, calendar, &day));
         day += length) {
        calendar->missed_days += length;
        calendar->longest_gap = MAX(calendar->longest_gap, length);
    }
}

/* An alarm from before the period belongs to it for as long as it stood. */
static json_t *gather_alarms(const struct dossier *dossier)
{
    json_t *alarms = json_array(), *entry;
    size_t open_from = 0;
    for (size_t i = 0; (entry = json_array_get(dossier->entries, i)); i++) {
        if (entry_is(entry, "alarm") && day_of(entry) < dossier->first_day + dossier->days)
            json_array_append_new(alarms, json_pack("{s:O}", "raised", entry));
        if (!entry_is(entry, "alarm-acknowledged"))
            continue;
        if (day_of(entry) < dossier->first_day)
            while (json_array_size(alarms) > open_from)
                json_array_remove(alarms, open_from);
        for (; open_from < json_array_size(alarms); open_from++)
            json_object_set(json_array_get(alarms, open_from), "acknowledged", entry);
    }
    return alarms;
}

static int list(struct control *control, const char *operation, json_t **items, json_t **faults,
                struct problem *problem)
{
    json_t *result = NULL;
    const int error = control_call(control, operation, NULL, &result, problem);
    *items = json_incref(json_object_get(result, "items"));
    if (faults)
        *faults = json_incref(json_object_get(result, "faults"));
    json_decref(result);
    return error;
}

/* A replica may be younger than the log that it has received. */
static uint64_t find_beginning(const struct dossier *dossier)
{
    g_autoptr(GDateTime) created =
        g_date_time_new_from_iso8601(member_text(dossier->status, "created"), NULL);
    uint64_t began_ms = created ? (uint64_t)g_date_time_to_unix(created) * 1000 : 0;
    for (size_t i = 0; i < json_array_size(dossier->entries); i++)
        began_ms = min_u64(began_ms, member_number(json_array_get(dossier->entries, i), "time_ms"));
    return min_u64(began_ms, dossier->now_ms);
}

int dossier_load(struct control *control, uint64_t first_day, uint64_t last_day,
                 struct dossier *dossier, struct problem *problem)
{
    *dossier = (struct dossier){.now_ms = (uint64_t)wall_clock_ms()};
    const int error = control_call(control, "status", NULL, &dossier->status, problem)
                          ?: list(control, "snapshot.list", &dossier->snapshots, NULL, problem)
                          ?: list(control, "log.list", &dossier->entries, &dossier->faults, problem);
    if (error)
        return error;
    dossier->began_ms = find_beginning(dossier);
    dossier->first_day = max_u64(first_day, dossier->began_ms / DAY_MS);
    if (last_day < dossier->first_day)
        return problem_set(problem, -ERANGE,
                           "the volume was made on %s, after that period: choose a later one",
                           plain_date(dossier->began_ms).text);
    if (last_day - dossier->first_day >= DOSSIER_DAYS_MAX)
        return problem_set(problem, -ERANGE, "a report covers five years at most: choose less");
    dossier->days = (unsigned)(last_day - dossier->first_day + 1);
    dossier->alarms = gather_alarms(dossier);
    return 0;
}

void dossier_free(struct dossier *dossier)
{
    json_decref(dossier->status);
    json_decref(dossier->snapshots);
    json_decref(dossier->entries);
    json_decref(dossier->faults);
    json_decref(dossier->alarms);
}

static struct phrase plain_moment(uint64_t wall_ms, bool with_time)
{
    struct phrase phrase = {"an unknown time"};
    struct tm fields;
    if (gmtime_r(&(time_t){(time_t)(wall_ms / 1000)}, &fields))
        (void)strftime(phrase.text, sizeof phrase.text,
                       with_time ? "%-d %b %Y, %H:%M" : "%-d %b %Y", &fields);
    return phrase;
}

struct phrase plain_date(uint64_t wall_ms)
{
    return plain_moment(wall_ms, false);
}

struct phrase plain_time(uint64_t wall_ms)
{
    return plain_moment(wall_ms, true);
}

struct phrase plain_count(uint64_t count, const char *noun)
{
    struct phrase phrase;
    (void)snprintf(phrase.text, sizeof phrase.text, "%" PRIu64 " %.17s%s", count, noun,
                   count == 1 ? "" : "s");
    return phrase;
}

struct phrase plain_duration(uint64_t ms)
{
    return ms >= 2 * DAY_MS    ? plain_count((ms + DAY_MS / 2) / DAY_MS, "day")
           : ms >= 2 * HOUR_MS ? plain_count((ms + HOUR_MS / 2) / HOUR_MS, "hour")
           : ms >= MINUTE_MS   ? plain_count(ms / MINUTE_MS, "minute")
                               : (struct phrase){"less than a minute"};
}
