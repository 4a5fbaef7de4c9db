/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/verdicts.h"

#include "common/bytes.h"
#include "common/members.h"
#include "common/units.h"
#include "snapshotter/files/contents.h"

#include <errno.h>
#include <string.h>

/* History from before the snapshotter ran must not delay the verdict on what happens now. */
#define BACKLOG_MAX 32
/* An upload reaches the volume in bursts, whenever the file server empties its cache. */
#define IMPORT_PAUSE_MS 120000

/* In periods of the most frequent schedule: by default 1 minute, 10, an hour, a day and a week. */
static const uint64_t spans[JUDGE_SPANS] = {6, 60, 360, 8640, 60480};

/* What one round works from. */
struct docket {
    struct history history;
    bool alarm_active;
    bool blindness_told;
    uint64_t reported_serial;             /* of the active alarm, unless detection raised it */
    uint64_t suspect_from, suspect_below; /* generations that an alarm has condemned */
    uint64_t settled_below;               /* acknowledged, or left behind by a rollback */
};

static int load_docket(struct judge *judge, size_t newest, struct docket *docket,
                       struct problem *problem)
{
    json_t *reply = NULL;
    int error = history_load(judge->control, newest, &docket->history, problem);

    if (!error)
        error = control_call(judge->control, "alarm.status", NULL, &reply, problem);
    if (error)
        return error;

    const json_t *alarm = json_object_get(reply, "alarm");
    const json_t *memory = json_object_get(reply, "memory");

    docket->alarm_active = member_flag(alarm, "active");
    if (docket->alarm_active && strcmp(member_text(alarm, "source"), "detection") != 0)
        docket->reported_serial = member_number(alarm, "serial");
    docket->blindness_told = member_flag(memory, "blindness_told");
    docket->suspect_from = member_number(memory, "suspect_from");
    docket->settled_below = member_number(memory, "accepted_below");
    docket->suspect_below = docket->alarm_active ? UINT64_MAX : docket->settled_below;
    for (size_t i = 0; i < docket->history.count; i++) {
        const struct entry *entry = &docket->history.entries[i];

        if (entry->origin == ORIGIN_ROLLBACK)
            docket->settled_below = max_u64(docket->settled_below, entry->generation + 1);
    }
    json_decref(reply);
    return 0;
}

static bool importing_at(const struct judge *judge, uint64_t clock_ms)
{
    return judge->import_seen_ms && clock_ms < judge->import_seen_ms + IMPORT_PAUSE_MS;
}

static int note_verdict(struct judge *judge, const struct entry *entry,
                        enum snapshot_verdict verdict, struct problem *problem)
{
    return control_call(judge->control, "watch.note",
                        json_pack("{s:s, s:i}", "name", entry->name, "verdict", verdict), NULL,
                        problem);
}

static int raise_alarm(struct judge *judge, struct docket *docket, const struct entry *first,
                       const char *reason, struct problem *problem)
{
    docket->alarm_active = true;
    docket->suspect_from = first->generation;
    docket->suspect_below = UINT64_MAX;
    return control_call(judge->control, "alarm.raise",
                        json_pack("{s:s, s:s}", "reason", reason, "first_suspect", first->name),
                        NULL, problem);
}

static int tell_blindness(struct judge *judge, struct docket *docket,
                          const struct assessment *assessment, struct problem *problem)
{
    if (!judge->events || !assessment->blind || docket->blindness_told)
        return 0;
    docket->blindness_told = true;
    events_tell(judge->events, "detection-blind", NULL, "%s", assessment->reasons[0]);
    return control_call(judge->control, "watch.remember", json_pack("{s:i}", "blindness_told", 1),
                        NULL, problem);
}

static enum snapshot_verdict verdict_of(const struct assessment *assessment)
{
    if (assessment->suspect)
        return VERDICT_SUSPECT;
    if (assessment->blind)
        return VERDICT_BLIND;
    return assessment->traces ? VERDICT_DOUBTFUL : VERDICT_CLEAN;
}

static int judge_one(struct judge *judge, struct docket *docket, const struct entry *entry,
                     struct problem *problem)
{
    struct assessment assessment;

    if (entry->generation >= docket->suspect_from && entry->generation < docket->suspect_below)
        return note_verdict(judge, entry, VERDICT_SUSPECT, problem);
    if (judge->policy && !judge->policy->detect)
        return 0;

    int error = assess_snapshots(judge->control, NULL, entry->name,
                                 importing_at(judge, entry->arrived_ms), &assessment, problem);

    if (error)
        return error;
    if (assessment.import_under_way)
        judge->import_seen_ms = entry->arrived_ms;
    if (assessment.suspect && judge->events && entry->generation >= docket->settled_below)
        return raise_alarm(judge, docket, entry, assessment.reasons[0], problem);
    error = tell_blindness(judge, docket, &assessment, problem);
    return error ? error : note_verdict(judge, entry, verdict_of(&assessment), problem);
}

static bool was_deleted(int error)
{
    return error == -ENOENT || error == -ESTALE;
}

int judge_new_snapshots(struct judge *judge, struct problem *problem)
{
    struct docket docket = {0};
    int error = load_docket(judge, judge->whole_history ? 0 : BACKLOG_MAX, &docket, problem);

    for (size_t i = 0; !error && i < docket.history.count; i++) {
        const struct entry *entry = &docket.history.entries[i];

        if (entry->verdict != VERDICT_NONE || entry->generation <= judge->unreadable)
            continue;
        error = judge_one(judge, &docket, entry, problem);
        /* Damage in one snapshot must not keep all later ones from being judged. */
        if (error == -EIO || error == -EBADMSG)
            judge->unreadable = entry->generation;
        if (was_deleted(error))
            error = 0;
    }
    history_free(&docket.history);
    return error;
}

/* Damage only adds up, so halving finds the first snapshot after `base` that shows any. */
static int find_onset(struct judge *judge, const struct history *history, size_t base,
                      size_t *onset, struct problem *problem)
{
    const struct entry *entries = history->entries;
    size_t low = base + 1;

    for (*onset = history->count - 1; low < *onset;) {
        size_t middle = low + (*onset - low) / 2;
        struct assessment assessment;
        int error =
            assess_snapshots(judge->control, entries[base].name, entries[middle].name,
                             importing_at(judge, entries[base].arrived_ms), &assessment, problem);

        if (error && !was_deleted(error))
            return error;
        if (error || assessment.traces || assessment.suspect)
            *onset = middle;
        else
            low = middle + 1;
    }
    return 0;
}

static int compare_with(struct judge *judge, struct docket *docket, size_t base,
                        struct problem *problem)
{
    const struct history *history = &docket->history;
    const struct entry *old = &history->entries[base];
    const struct entry *new = &history->entries[history->count - 1];
    struct assessment assessment;
    char reason[REASON_BYTES + 64];
    size_t onset;
    int error = assess_snapshots(judge->control, old->name, new->name,
                                 importing_at(judge, old->arrived_ms), &assessment, problem);

    if (error || !assessment.suspect)
        return was_deleted(error) ? 0 : error;
    error = find_onset(judge, history, base, &onset, problem);
    snprintf(reason, sizeof(reason), "over %s, %s",
             format_duration(new->arrived_ms - old->arrived_ms).text, assessment.reasons[0]);
    return error ? error : raise_alarm(judge, docket, &history->entries[onset], reason, problem);
}

/* The newest snapshot that is `span_ms` older than the last, or else the oldest that counts. */
static size_t choose_base(const struct docket *docket, uint64_t span_ms)
{
    const struct entry *entries = docket->history.entries;
    size_t last = docket->history.count - 1;
    size_t base = last;

    while (base > 0 && entries[base - 1].generation >= docket->settled_below &&
           entries[last].arrived_ms - entries[base].arrived_ms < span_ms)
        base--;
    return base;
}

static bool is_time_to_look(struct judge *judge, const struct history *history, size_t span,
                            uint64_t span_ms)
{
    uint64_t newest = history->entries[history->count - 1].generation;
    uint64_t last_ms = judge->looked_back[span].at_ms;

    if (judge->looked_back[span].generation == newest ||
        (last_ms && history->clock_ms < last_ms + span_ms / 3))
        return false;
    judge->looked_back[span].at_ms = history->clock_ms;
    judge->looked_back[span].generation = newest;
    return true;
}

int judge_look_back(struct judge *judge, struct problem *problem)
{
    struct docket docket = {0};
    const struct history *history = &docket.history;
    int error = judge->policy->detect ? load_docket(judge, 0, &docket, problem) : 0;
    /* Whoever reports an attack does not know when it began, so that gets one look at every span.
     */
    bool reported = docket.reported_serial > judge->alarm_examined;
    /* A verdict has covered the snapshot before the last, unless an alarm took its place. */
    size_t compared = excess(history->count, reported ? 1 : 2);

    for (size_t i = 0; !error && i < JUDGE_SPANS && compared > 0; i++) {
        uint64_t span_ms = spans[i] * judge->policy->tiers[0].every_ms;
        size_t base = choose_base(&docket, span_ms);

        if (base >= compared ||
            (!reported && (docket.alarm_active || !is_time_to_look(judge, history, i, span_ms))))
            continue;
        compared = base;
        error = compare_with(judge, &docket, base, problem);
    }
    if (reported && !error)
        judge->alarm_examined = docket.reported_serial;
    history_free(&docket.history);
    return error;
}
