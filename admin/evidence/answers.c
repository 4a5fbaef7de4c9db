/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/evidence/answers.h"

#include "admin/evidence/restore_test.h"
#include "common/bytes.h"

#include <stdarg.h>
#include <stdio.h>

#define UNSCHEDULED_TEST_DAYS 31

/* Adds a sentence, and lowers the grade to that of the sentence. */
__attribute__((format(printf, 3, 4))) static void say(struct answer *answer, enum grade grade,
                                                      const char *format, ...)
{
    size_t used = strlen(answer->text);
    va_list arguments;
    if (used && used + 1 < sizeof answer->text)
        answer->text[used++] = ' ';
    va_start(arguments, format);
    (void)vsnprintf(answer->text + used, sizeof answer->text - used, format, arguments);
    va_end(arguments);
    if (grade > answer->grade)
        answer->grade = grade;
}

static bool is_replica(const struct dossier *dossier)
{
    return member_flag(dossier->status, "replica");
}

static void answer_locks(const struct dossier *dossier, struct answer *answer)
{
    uint64_t count = 0, oldest_ms = UINT64_MAX, newest_ms = 0, newest_of_all_ms = 0, lock_ms = 0;
    const json_t *snapshot;
    for (size_t i = 0; (snapshot = json_array_get(dossier->snapshots, i)); i++) {
        const uint64_t time_ms = member_number(snapshot, "time_ms");
        newest_of_all_ms = max_u64(newest_of_all_ms, time_ms);
        if (!member_flag(snapshot, "locked"))
            continue;
        count++;
        oldest_ms = min_u64(oldest_ms, time_ms);
        newest_ms = max_u64(newest_ms, time_ms);
        lock_ms = max_u64(lock_ms, member_number(snapshot, "lock_remaining_ms"));
    }
    if (!count) {
        say(answer, GRADE_BAD, "No snapshot is locked.");
        return;
    }
    say(answer, GRADE_GOOD, "%s %s locked, from %s", plain_count(count, "snapshot").text,
        count == 1 ? "is" : "are", plain_time(oldest_ms).text);
    if (count > 1)
        say(answer, GRADE_GOOD, "to %s", plain_time(newest_ms).text);
    say(answer, GRADE_GOOD, "(the last lock ends in %s).", plain_duration(lock_ms).text);
    if (newest_of_all_ms - newest_ms > 2 * DAY_MS)
        say(answer, GRADE_BAD, "The work of the last %s is in no locked snapshot.",
            plain_duration(newest_of_all_ms - newest_ms).text);
}

/* Each of these two returns how long a replica may go without being brought up to date. */
static uint64_t describe_own_age(const struct dossier *dossier, struct answer *answer)
{
    const json_t *terms = json_object_get(dossier->status, "terms");
    const uint64_t silent_ms = member_number(terms, "silent_ms");
    const uint64_t max_lag_ms = member_number(terms, "max_lag_ms");
    if (!json_array_size(dossier->snapshots))
        say(answer, GRADE_BAD, "This is such a copy, but it holds nothing yet.");
    else
        say(answer, silent_ms > max_lag_ms ? GRADE_BAD : GRADE_GOOD,
            "This is such a copy. It was last brought up to date %s ago%s.",
            plain_duration(silent_ms).text, silent_ms > max_lag_ms ? ", which is too long" : "");
    return max_lag_ms;
}

static void describe_buckets(const json_t *replicas, struct answer *answer)
{
    const json_t *replica;
    for (size_t i = 0; (replica = json_array_get(replicas, i)); i++) {
        const char *until = member_text(replica, "locked_until");
        if (!*until || !*member_text(replica, "snapshot"))
            continue;
        if (member_flag(replica, "locks_ending"))
            say(answer, GRADE_BAD,
                "The locks of a copy in object storage were not renewed past %.10s.", until);
        else
            say(answer, GRADE_GOOD,
                "A copy in object storage is locked until %.10s, in compliance mode, which binds "
                "administrators too.",
                until);
    }
}

static uint64_t describe_replicas(const struct dossier *dossier, struct answer *answer)
{
    const json_t *replicas = json_object_get(dossier->status, "replicas"), *replica;
    uint64_t usable = 0, troubled = 0, unlocked = 0, age_ms = UINT64_MAX, max_lag_ms = UINT64_MAX;
    for (size_t i = 0; (replica = json_array_get(replicas, i)); i++) {
        troubled += *member_text(replica, "warning") != '\0';
        if (!*member_text(replica, "snapshot") || member_flag(replica, "same_filesystem"))
            continue;
        usable++;
        unlocked += json_is_integer(json_object_get(replica, "lock_ms")) &&
                    !member_number(replica, "lock_ms");
        age_ms = min_u64(age_ms, member_number(replica, "age_ms"));
        max_lag_ms = min_u64(max_lag_ms, member_number(replica, "max_lag_ms"));
    }
    if (!usable)
        say(answer, GRADE_BAD, "There is no replica on another disk or machine.");
    else
        say(answer, GRADE_GOOD, "There %s %s. The newest copy shows the data as of %s ago.",
            usable == 1 ? "is" : "are", plain_count(usable, "replica").text,
            plain_duration(age_ms).text);
    if (usable && troubled)
        say(answer, GRADE_BAD, "%s %s attention now.", plain_count(troubled, "replica").text,
            troubled == 1 ? "needs" : "need");
    if (usable && unlocked == usable)
        say(answer, GRADE_REMARK, "No replica locks what it receives.");
    describe_buckets(replicas, answer);
    return usable ? max_lag_ms : 0;
}

static void answer_replicas(const struct dossier *dossier, struct answer *answer)
{
    const uint64_t max_lag_ms =
        (is_replica(dossier) ? describe_own_age : describe_replicas)(dossier, answer);
    struct calendar copies;
    dossier_calendar(dossier, "replication", NULL, &copies);
    if (copies.missed_days)
        say(answer, copies.longest_gap >= max_lag_ms / DAY_MS ? GRADE_REMARK : GRADE_GOOD,
            "On %s of this period no copy was made; the longest gap was %s.",
            plain_count(copies.missed_days, "day").text,
            plain_count(copies.longest_gap, "day").text);
    else if (copies.good_days)
        say(answer, GRADE_GOOD, "No day was missed.");
    if (copies.bad_days)
        say(answer, GRADE_REMARK, "Copying failed at least once on %s.",
            plain_count(copies.bad_days, "day").text);
}

static void describe_last_pass(const struct calendar *tests, struct answer *answer)
{
    const json_t *last = tests->last_good;
    say(answer, GRADE_GOOD, "Tests passed on %s, most recently on %s.",
        plain_count(tests->good_days, "day").text, plain_time(member_number(last, "time_ms")).text);
    if (member_number(last, "files"))
        say(answer, GRADE_GOOD, "It read %s back from the replica.",
            plain_count(member_number(last, "files"), "file").text);
    else
        say(answer, GRADE_REMARK, "It read raw data and no files, because %s.",
            restore_test_excuse(last));
}

static void answer_tests(const struct dossier *dossier, struct answer *answer)
{
    const json_t *state = json_object_get(dossier->status, "restore_tests");
    const uint64_t every_ms = member_number(state, "every_ms");
    const uint64_t usual_days = every_ms ? divide_up(every_ms, DAY_MS) : UNSCHEDULED_TEST_DAYS;
    struct calendar tests;
    dossier_calendar(dossier, "restore-test", NULL, &tests);
    if (member_number(state, "failed") || (is_replica(dossier) && entry_failed(tests.last)))
        say(answer, GRADE_BAD, "A replica has failed its latest restore test.");
    if (member_flag(state, "overdue"))
        say(answer, GRADE_BAD, "The scheduled test is long overdue.");
    if (!tests.last_good) {
        say(answer, GRADE_BAD, "No restore test passed in this period.");
        return;
    }
    describe_last_pass(&tests, answer);
    if (tests.bad_days)
        say(answer, GRADE_REMARK, "A test failed on %s.", plain_count(tests.bad_days, "day").text);
    if (tests.longest_gap)
        say(answer, tests.longest_gap > usual_days ? GRADE_REMARK : GRADE_GOOD,
            "The longest time without a pass was %s.", plain_count(tests.longest_gap, "day").text);
}

static bool any_was_examined(const json_t *snapshots)
{
    for (size_t i = 0; i < json_array_size(snapshots); i++) {
        const char *verdict = member_text(json_array_get(snapshots, i), "verdict");
        if (strcmp(verdict, "none") != 0 && strcmp(verdict, "blind") != 0)
            return true;
    }
    return false;
}

static void answer_alarms(const struct dossier *dossier, struct answer *answer)
{
    const size_t count = json_array_size(dossier->alarms);
    const json_t *noted = json_object_get(json_object_get(dossier->status, "notes"), "alarm");
    const bool open =
        member_flag(noted, "active") ||
        (count && !json_object_get(json_array_get(dossier->alarms, count - 1), "acknowledged"));
    if (count)
        say(answer, GRADE_REMARK, "There %s %s in this period.", count == 1 ? "was" : "were",
            plain_count(count, "alarm").text);
    else
        say(answer, GRADE_GOOD, "No alarm was raised in this period.");
    if (open)
        say(answer, GRADE_BAD, "An alarm is open now: nobody has declared it over.");
    else if (count)
        say(answer, GRADE_REMARK, "An administrator has declared %s over.",
            count == 1 ? "it" : "each");
    if (!is_replica(dossier) && !any_was_examined(dossier->snapshots))
        say(answer, GRADE_REMARK,
            "None of the present snapshots was examined for an attack, so silence says little.");
}

static void describe_check(const struct dossier *dossier, const char *event, const char *what,
                           struct answer *answer)
{
    struct calendar checks;
    dossier_calendar(dossier, event, NULL, &checks);
    if (!checks.last)
        say(answer, dossier->days > UNSCHEDULED_TEST_DAYS ? GRADE_REMARK : GRADE_GOOD,
            "%s was not run in this period.", what);
    else
        say(answer, entry_failed(checks.last) ? GRADE_BAD : GRADE_GOOD,
            "%s last ran on %s, and %s.", what,
            plain_date(member_number(checks.last, "time_ms")).text,
            entry_failed(checks.last)                                         ? "failed"
            : strcmp(member_text(checks.last, "result"), "inconclusive") == 0 ? "came to no result"
                                                                              : "found no fault");
    if (checks.bad_days > entry_failed(checks.last))
        say(answer, GRADE_REMARK, "It failed on %s.", plain_count(checks.bad_days, "day").text);
}

static void answer_checks(const struct dossier *dossier, struct answer *answer)
{
    const char *health = member_text(dossier->status, "health");
    if (strcmp(health, "damaged") == 0 || strcmp(health, "failed") == 0)
        say(answer, GRADE_BAD, "Some of the stored data is known to be damaged.");
    else
        say(answer, GRADE_GOOD, "No damage to the stored data is known.");
    describe_check(dossier, "scrub", "A full read of everything stored", answer);
    describe_check(dossier, "validation", "A check of the filing structure", answer);
}

bool entry_is_notable_act(const json_t *entry)
{
    if (entry_is(entry, "alarm-acknowledged"))
        return false;
    return member_flag(entry, "weakens") || entry_is(entry, "restore") ||
           entry_is(entry, "writes-lost");
}

static void answer_acts(const struct dossier *dossier, struct answer *answer)
{
    const json_t *entry;
    uint64_t count = 0;
    for (size_t place = 0; (entry = dossier_next(dossier, NULL, &place));)
        count += entry_is_notable_act(entry);
    if (count)
        say(answer, GRADE_REMARK,
            "The log has %s, such as a deletion, a recovery or a change of keys. See the list "
            "below.",
            plain_count(count, "notable event").text);
    else
        say(answer, GRADE_GOOD,
            "The log shows no deletion by hand, no recovery, no change of keys and no weakening of "
            "the rules.");
}

static void answer_log(const struct dossier *dossier, struct answer *answer)
{
    const json_t *first = json_array_get(dossier->entries, 0);
    const uint64_t first_ms = member_number(first, "time_ms");
    if (json_array_size(dossier->faults))
        say(answer, GRADE_BAD,
            "The log was damaged or altered, so this report may be incomplete or wrong.");
    else if (!first)
        say(answer, GRADE_REMARK, "The log is empty, so there is no record of this period.");
    else
        say(answer, GRADE_GOOD,
            "The log's chain holds: it shows no sign that an entry was changed or removed.");
    if (first_ms / DAY_MS > dossier->first_day + 1)
        say(answer, GRADE_REMARK, "It has no record of the days before %s.",
            plain_date(first_ms).text);
}

static void answer_warnings(const struct dossier *dossier, struct answer *answer)
{
    const size_t count = json_array_size(json_object_get(dossier->status, "warnings"));
    const bool harmless = strcmp(member_text(dossier->status, "health"), "ok") == 0;
    if (!is_replica(dossier) && !member_flag(dossier->status, "served"))
        say(answer, GRADE_REMARK, "The volume is not in service at the moment.");
    if (count)
        say(answer, harmless ? GRADE_REMARK : GRADE_BAD, "Redoubt has %s for its administrator.",
            plain_count(count, "warning").text);
    else
        say(answer, GRADE_GOOD, "Redoubt has no warning for its administrator.");
}

static const struct {
    const char *title, *question;
    void (*answer)(const struct dossier *dossier, struct answer *answer);
} questions[TOPIC_COUNT] = {
    [TOPIC_LOCKS] = {"Locked snapshots", "Are there copies that ransomware cannot delete?",
                     answer_locks},
    [TOPIC_REPLICAS] = {"Replicas", "Is there a recent copy on another disk or machine?",
                        answer_replicas},
    [TOPIC_TESTS] = {"Restore tests", "Is it proven that files can be restored from it?",
                     answer_tests},
    [TOPIC_ALARMS] = {"Alarms", "Was there a sign of an attack?", answer_alarms},
    [TOPIC_CHECKS] = {"Checks of the data", "Is the stored data sound?", answer_checks},
    [TOPIC_ACTS] = {"Notable events", "Did anybody delete, restore or weaken anything?",
                    answer_acts},
    [TOPIC_LOG] = {"The log", "Is the record of this period intact?", answer_log},
    [TOPIC_WARNINGS] = {"Present warnings", "Is all in working order now?", answer_warnings},
};

void answers_find(const struct dossier *dossier, struct answers *answers)
{
    static const char *const verdicts[] = {
        [GRADE_GOOD] = "Protected",
        [GRADE_REMARK] = "Protected, with remarks",
        [GRADE_BAD] = "Needs attention",
    };
    *answers = (struct answers){0};
    for (enum topic topic = 0; topic < TOPIC_COUNT; topic++) {
        struct answer *answer = &answers->to[topic];
        answer->title = questions[topic].title;
        answer->question = questions[topic].question;
        questions[topic].answer(dossier, answer);
        if (answer->grade > answers->grade)
            answers->grade = answer->grade;
    }
    answers->verdict = verdicts[answers->grade];
}
