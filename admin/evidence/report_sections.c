/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/evidence/report_sections.h"

#include "admin/evidence/restore_test.h"
#include "common/bytes.h"
#include "common/markup.h"
#include "common/words.h"

#include <glib.h>

#define ROWS_MAX 100
#define LOCK_ROWS_MAX 10
#define PASSES_SHOWN 5
#define STRIPS_MAX 8
#define GAPS_MAX 20
#define WHEN "td class=\"when\""
#define WIDE "td class=\"wide\""

static void explain(FILE *out, const char *text)
{
    markup_element(out, "p class=\"soft\"", text);
}

static void begin_table(FILE *out, const char *const *headings)
{
    fputs("<table><thead><tr>", out);
    for (; *headings; headings++)
        markup_element(out, "th", *headings);
    fputs("</tr></thead>\n", out);
}

static void begin_row(FILE *out, const json_t *entry, bool bad)
{
    fputs(bad ? "<tr class=\"bad\">" : "<tr>", out);
    markup_element(out, WHEN, plain_time(member_number(entry, "time_ms")).text);
}

/* The newest first. Drops `rows`. */
static void write_rows(FILE *out, json_t *rows, const char *const *headings,
                       void (*write_cells)(FILE *out, const json_t *row))
{
    const size_t count = json_array_size(rows), hidden = excess(count, ROWS_MAX);
    if (count)
        begin_table(out, headings);
    for (size_t i = count; i-- > hidden; fputs("</tr>\n", out))
        write_cells(out, json_array_get(rows, i));
    fputs(count ? "</table>\n" : "<p>None in this period.</p>\n", out);
    if (hidden)
        markup_printf(out, "p", "%zu earlier ones are not shown; the log has them.", hidden);
    json_decref(rows);
}

static void write_gaps(FILE *out, const struct dossier *dossier, const struct calendar *calendar)
{
    unsigned count = 0;
    fprintf(out, "<p>Succeeded on %u of %s.", calendar->good_days,
            plain_count(dossier->days, "day").text);
    for (unsigned day = 0, length; (length = calendar_next_gap(dossier, calendar, &day));
         day += length) {
        const uint64_t first_ms = (dossier->first_day + day) * DAY_MS;
        if (++count > GAPS_MAX)
            continue;
        fprintf(out, "%s %s", count == 1 ? " <b>Gaps:</b>" : ";", plain_date(first_ms).text);
        if (length > 1)
            fprintf(out, " to %s (%u days)", plain_date(first_ms + (length - 1) * DAY_MS).text,
                    length);
    }
    if (count > GAPS_MAX)
        fprintf(out, "; and %u more", count - GAPS_MAX);
    fputs(count ? ".</p>" : "</p>", out);
}

/* A success stands above the line and a failure hangs below it, which needs no colour. */
static void write_strip(FILE *out, const struct dossier *dossier, const char *event,
                        const char *destination)
{
    struct calendar calendar;
    dossier_calendar(dossier, event, destination, &calendar);
    fputs("<figure>", out);
    markup_element(out, "figcaption", destination);
    fprintf(out, "<svg viewBox=\"0 0 %u 26\" preserveAspectRatio=\"none\" aria-hidden=\"true\">",
            10 * MAX(dossier->days, 7));
    for (unsigned day = 0; day < dossier->days; day++) {
        const bool good = calendar.marks[day] & DAY_GOOD;
        fprintf(out, "<rect class=\"%s\" x=\"%u\" y=\"%d\" width=\"8\" height=\"%d\"/>",
                good ? "good" : "none", 10 * day, good ? 0 : 13, good ? 15 : 2);
        if (calendar.marks[day] & DAY_BAD)
            fprintf(out, "<rect class=\"bad\" x=\"%u\" y=\"17\" width=\"8\" height=\"9\"/>",
                    10 * day);
    }
    fprintf(out, "</svg><p class=\"soft ends\"><span>%s</span><span>%s</span></p>",
            plain_date(dossier->first_day * DAY_MS).text,
            dossier->days < 7 ? ""
                              : plain_date((dossier->first_day + dossier->days - 1) * DAY_MS).text);
    write_gaps(out, dossier, &calendar);
    fputs("</figure>\n", out);
}

static void write_strips(FILE *out, const struct dossier *dossier, const char *event)
{
    json_t *seen = json_object();
    const json_t *entry;
    for (size_t place = 0; (entry = dossier_next(dossier, event, &place));) {
        const char *destination = member_text(entry, "destination");
        if (json_object_get(seen, destination))
            continue;
        json_object_set_new(seen, destination, json_true());
        if (json_object_size(seen) <= STRIPS_MAX)
            write_strip(out, dossier, event, destination);
    }
    if (json_object_size(seen) > STRIPS_MAX)
        markup_printf(out, "p", "%zu more places are not drawn; the log has them.",
                      json_object_size(seen) - STRIPS_MAX);
    if (json_object_size(seen))
        explain(out, "One mark a day: a green bar above the line for a success, a red one below it "
                     "for a failure, and only the line where nothing was recorded.");
    json_decref(seen);
}

static json_t *locks_by_day(const struct dossier *dossier)
{
    json_t *days = json_object();
    const json_t *snapshot;
    for (size_t i = json_array_size(dossier->snapshots); i-- > 0;) {
        snapshot = json_array_get(dossier->snapshots, i);
        if (!member_flag(snapshot, "locked"))
            continue;
        const struct phrase date = plain_date(member_number(snapshot, "time_ms"));
        const json_t *day = json_object_get(days, date.text);
        json_object_set_new(
            days, date.text,
            json_pack("{s:I, s:I}", "count", (json_int_t)member_number(day, "count") + 1, "lock_ms",
                      (json_int_t)max_u64(member_number(day, "lock_ms"),
                                          member_number(snapshot, "lock_remaining_ms"))));
    }
    return days;
}

static void write_locks(FILE *out, const struct dossier *dossier)
{
    json_t *days = locks_by_day(dossier);
    const size_t count = json_object_size(days);
    size_t place = 0;
    explain(out,
            "A snapshot is a read-only picture of all files at one moment. While it is locked, "
            "Redoubt deletes it for nobody. Whoever controls this machine could still destroy "
            "the disk, which is what replicas are for. This shows the locks that hold now.");
    if (count)
        begin_table(out, WORDS("Taken on", "Locked snapshots", "Locked for another"));
    for (void *day = json_object_iter(days); day; day = json_object_iter_next(days, day), place++) {
        const json_t *locks = json_object_iter_value(day);
        if (place == LOCK_ROWS_MAX && place + 1 < count)
            fprintf(out, "<tr><td colspan=\"3\">and %s with locked snapshots, back to:</td></tr>",
                    plain_count(count - place - 1, "more day").text);
        if (place >= LOCK_ROWS_MAX && place + 1 < count)
            continue;
        fprintf(out, "<tr><td>%s</td><td>%u</td><td>%s</td></tr>\n", json_object_iter_key(day),
                (unsigned)member_number(locks, "count"),
                plain_duration(member_number(locks, "lock_ms")).text);
    }
    fputs(count ? "</table>\n" : "<p>No snapshot is locked.</p>\n", out);
    json_decref(days);
}

static const char *plain_state(const json_t *replica)
{
    const char *state = member_text(replica, "state");
    return strcmp(state, "failing") == 0             ? "Copying fails"
           : strcmp(state, "empty") == 0             ? "Holds nothing yet"
           : member_flag(replica, "same_filesystem") ? "On the same disk, so no protection"
           : strcmp(state, "behind") == 0            ? "Out of date"
           : strcmp(state, "resting") == 0           ? "Not in use at present"
           : *member_text(replica, "warning")        ? "Has a warning"
           : member_number(replica, "lag_ms")        ? "On schedule"
                                                     : "Up to date";
}

static void write_duration_cell(FILE *out, const json_t *object, const char *key, const char *zero)
{
    const json_t *value = json_object_get(object, key);
    markup_element(out, "td",
                   !json_is_integer(value)     ? "not known"
                   : json_integer_value(value) ? plain_duration(member_number(object, key)).text
                                               : zero);
}

static void write_replica(FILE *out, const json_t *replica)
{
    fputs(*member_text(replica, "warning") ? "<tr class=\"bad\">" : "<tr>", out);
    markup_element(out, WIDE, member_text(replica, "destination"));
    write_duration_cell(out, replica, "age_ms", plain_duration(0).text);
    if (*member_text(replica, "locked_until"))
        markup_printf(out, "td", "%s, renewed until %.10s",
                      plain_duration(member_number(replica, "lock_ms")).text,
                      member_text(replica, "locked_until"));
    else
        write_duration_cell(out, replica, "lock_ms", "not locked");
    write_duration_cell(out, replica, "keep_ms", "for ever");
    markup_element(out, "td", plain_state(replica));
}

static void write_replicas(FILE *out, const struct dossier *dossier)
{
    json_t *replicas = json_object_get(dossier->status, "replicas");
    const json_t *terms = json_object_get(dossier->status, "terms");
    const size_t count = json_array_size(dossier->snapshots);
    explain(out,
            "A replica is an encrypted copy of the snapshots on another disk or machine, or in "
            "rented storage, whose address begins with s3://. Its "
            "newest data is older than its last update if nothing has changed since.");
    if (json_is_object(terms) && count)
        markup_printf(
            out, "p", "This replica holds %s. The one that arrived last was taken on %s.",
            plain_count(count, "snapshot").text,
            plain_time(member_number(json_array_get(dossier->snapshots, count - 1), "time_ms"))
                .text);
    if (json_array_size(replicas))
        write_rows(
            out, json_incref(replicas),
            WORDS("Place", "Age of newest data", "Locked there for", "Kept for", "State now"),
            write_replica);
    else if (!json_is_object(terms))
        fputs("<p>No replica is known.</p>\n", out);
    write_strips(out, dossier, "replication");
}

static void write_test(FILE *out, const json_t *entry)
{
    begin_row(out, entry, !member_flag(entry, "ok"));
    markup_element(out, WIDE, member_text(entry, "destination"));
    markup_element(out, WHEN,
                   member_flag(entry, "ok") ? "Passed"
                   : entry_failed(entry)    ? "FAILED"
                                            : "Could not run");
    if (!member_flag(entry, "ok"))
        markup_element(out, "td", member_text(entry, "error"));
    else if (member_number(entry, "files"))
        markup_printf(out, "td", "%s read back (%s); %u also opened as valid documents",
                      plain_count(member_number(entry, "files"), "file").text,
                      format_size(member_number(entry, "bytes")).text,
                      (unsigned)member_number(entry, "valid"));
    else
        markup_printf(out, "td", "%s of raw data read back; no files, because %s",
                      format_size(member_number(entry, "bytes")).text, restore_test_excuse(entry));
}

/* A fault that is met at every retry is shown once a day. */
static bool is_news(json_t *seen, const json_t *entry)
{
    g_autofree char *key =
        g_strconcat(plain_date(member_number(entry, "time_ms")).text, member_text(entry, "event"),
                    member_text(entry, "destination"), NULL);
    return !json_object_get(seen, key) && json_object_set_new(seen, key, json_true()) == 0;
}

static void write_tests(FILE *out, const struct dossier *dossier)
{
    json_t *rows = json_array(), *seen = json_object();
    const json_t *entry;
    size_t passes_left = 0;
    explain(out,
            "A restore test reads files, picked by chance, back from a replica, and checks with "
            "the key that they are exactly as they were saved. It is a sample, not a full "
            "restore.");
    write_strips(out, dossier, "restore-test");
    for (size_t place = 0; (entry = dossier_next(dossier, "restore-test", &place));)
        passes_left += !entry_failed(entry);
    for (size_t place = 0; (entry = dossier_next(dossier, NULL, &place));) {
        const bool passed = entry_is(entry, "restore-test") && !entry_failed(entry);
        if (passed ? passes_left-- <= PASSES_SHOWN
                   : (entry_is(entry, "restore-test") || entry_is(entry, "restore-test-missed")) &&
                         is_news(seen, entry))
            json_array_append(rows, (json_t *)entry);
    }
    json_decref(seen);
    if (json_array_size(rows))
        fputs("<h3>The latest passes, and each day's first test that did not pass</h3>", out);
    write_rows(out, rows, WORDS("When", "Replica", "Result", "Details"), write_test);
}

static void write_alarm(FILE *out, const json_t *alarm)
{
    const json_t *raised = json_object_get(alarm, "raised");
    const json_t *ended = json_object_get(alarm, "acknowledged");
    const char *source = member_text(raised, "source");
    begin_row(out, raised, !ended);
    markup_element(out, "td",
                   strcmp(source, "detection") == 0    ? "Redoubt's detection"
                   : strcmp(source, "fileserver") == 0 ? "The file server"
                                                       : member_text(raised, "who"));
    markup_element(out, WIDE, member_text(raised, "reason"));
    if (ended)
        markup_printf(out, "td", "%s, by %s", plain_time(member_number(ended, "time_ms")).text,
                      member_text(ended, "who"));
    else
        markup_element(out, "td", "Still open");
}

static void write_alarms(FILE *out, const struct dossier *dossier)
{
    explain(out, "Redoubt raises an alarm when changes look like ransomware, and so can the file "
                 "server or an administrator. An alarm may be false. It stays open until an "
                 "administrator declares that all is well.");
    write_rows(out, json_incref(dossier->alarms), WORDS("Raised", "By", "Reason", "Declared over"),
               write_alarm);
}

static void write_entry(FILE *out, const json_t *entry)
{
    begin_row(out, entry, entry_failed(entry));
    markup_element(out, "td", member_text(entry, "who"));
    markup_element(out, "td", member_text(entry, "message"));
}

static void write_checks(FILE *out, const struct dossier *dossier)
{
    json_t *rows = json_array(), *seen = json_object();
    const json_t *entry;
    explain(out, "A \"scrub\" reads everything that is stored, to find what a disk has spoilt. A "
                 "\"validation\" checks the filing structure (the filesystem) in a snapshot.");
    for (size_t place = 0; (entry = dossier_next(dossier, NULL, &place));)
        if ((entry_is(entry, "scrub") || entry_is(entry, "validation")) && entry_failed(entry) &&
            is_news(seen, entry))
            json_array_append(rows, (json_t *)entry);
    json_decref(seen);
    fputs("<h3>Checks that failed</h3>", out);
    write_rows(out, rows, WORDS("When", "Run by", "Result"), write_entry);
}

static void write_acts(FILE *out, const struct dossier *dossier)
{
    json_t *rows = json_array();
    const json_t *entry;
    explain(out, "Recoveries, saves that may have been lost, and whatever could weaken the "
                 "protection. Each may have a good reason, which the administrator can give.");
    for (size_t place = 0; (entry = dossier_next(dossier, NULL, &place));)
        if (entry_is_notable_act(entry))
            json_array_append(rows, (json_t *)entry);
    write_rows(out, rows, WORDS("When", "Who", "What"), write_entry);
}

static void write_list(FILE *out, const json_t *texts, const char *if_none)
{
    const size_t count = json_array_size(texts);
    for (size_t i = 0; i < min_u64(count, ROWS_MAX); i++) {
        fputs(i ? "<li>" : "<ul><li>", out);
        markup_paragraph(out, json_string_value(json_array_get(texts, i)) ?: "");
    }
    if (count > ROWS_MAX)
        fprintf(out, "<li>and %zu more", count - ROWS_MAX);
    if (count)
        fputs("</ul>\n", out);
    else
        markup_element(out, "p", if_none);
}

static void write_log(FILE *out, const struct dossier *dossier)
{
    const size_t count = json_array_size(dossier->entries);
    const json_t *last = json_array_get(dossier->entries, count - 1);
    explain(out,
            "Each entry of the log carries a fingerprint of the one before, so a change breaks "
            "the chain. Whoever controls this machine could rewrite the whole chain, but not "
            "the copy on a separate backup host: compare a report made there. This page is "
            "not signed.");
    write_list(out, dossier->faults, "No break was found.");
    if (last)
        markup_printf(out, "p class=\"soft\"",
                      "The last entry is number %" JSON_INTEGER_FORMAT
                      " of %s, with the fingerprint %s. The volume's id is %s.",
                      (json_int_t)member_number(last, "number"),
                      plain_time(member_number(last, "time_ms")).text, member_text(last, "hash"),
                      member_text(dossier->status, "id"));
}

static void write_warnings(FILE *out, const struct dossier *dossier)
{
    explain(out, "What Redoubt tells its administrator now, in its own words.");
    write_list(out, json_object_get(dossier->status, "warnings"), "None.");
}

void report_section_write(FILE *out, const struct dossier *dossier, enum topic topic)
{
    static void (*const writers[TOPIC_COUNT])(FILE *, const struct dossier *) = {
        [TOPIC_LOCKS] = write_locks,   [TOPIC_REPLICAS] = write_replicas,
        [TOPIC_TESTS] = write_tests,   [TOPIC_ALARMS] = write_alarms,
        [TOPIC_CHECKS] = write_checks, [TOPIC_ACTS] = write_acts,
        [TOPIC_LOG] = write_log,       [TOPIC_WARNINGS] = write_warnings,
    };
    writers[topic](out, dossier);
}
