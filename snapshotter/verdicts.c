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
    struct snapshot_list history;
    bool alarm_active;
    bool blindness_told;
    uint64_t reported_serial;             /* of the active alarm, unless detection raised it */
    uint64_t suspect_from, suspect_below; /* generations that an alarm has condemned */
    uint64_t settled_below;               /* acknowledged, or left behind by a rollback */
};

static int load_docket(struct verdicts *verdicts, size_t newest, struct docket *docket,
                       struct problem *problem)
{
    json_t *reply = NULL;
    int error = snapshot_list_load(verdicts->control, newest, &docket->history, problem);

    if (!error)
        error = control_call(verdicts->control, "alarm.status", NULL, &reply, problem);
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
        const struct listed_snapshot *entry = &docket->history.entries[i];

        if (entry->origin == ORIGIN_ROLLBACK)
            docket->settled_below = max_u64(docket->settled_below, entry->generation + 1);
    }
    json_decref(reply);
    return 0;
}

static bool importing_at(const struct verdicts *verdicts, uint64_t clock_ms)
{
    return verdicts->import_seen_ms && clock_ms < verdicts->import_seen_ms + IMPORT_PAUSE_MS;
}

static int note_verdict(struct verdicts *verdicts, const struct listed_snapshot *entry,
                        enum snapshot_verdict verdict, struct problem *problem)
{
    return control_call(verdicts->control, "watch.note",
                        json_pack("{s:s, s:i}", "name", entry->name, "verdict", verdict), NULL,
                        problem);
}

static int raise_alarm(struct verdicts *verdicts, struct docket *docket,
                       const struct listed_snapshot *first, const char *reason,
                       struct problem *problem)
{
    docket->alarm_active = true;
    docket->suspect_from = first->generation;
    docket->suspect_below = UINT64_MAX;
    return control_call(verdicts->control, "alarm.raise",
                        json_pack("{s:s, s:s}", "reason", reason, "first_suspect", first->name),
                        NULL, problem);
}

static int tell_blindness(struct verdicts *verdicts, struct docket *docket,
                          const struct assessment *assessment, struct problem *problem)
{
    if (!verdicts->events || !assessment->blind || docket->blindness_told)
        return 0;
    docket->blindness_told = true;
    events_tell(verdicts->events, "detection-blind", NULL, "%s", assessment->reasons[0]);
    return control_call(verdicts->control, "watch.remember",
                        json_pack("{s:i}", "blindness_told", 1), NULL, problem);
}

static enum snapshot_verdict verdict_of(const struct assessment *assessment)
{
    if (assessment->suspect)
        return VERDICT_SUSPECT;
    if (assessment->blind)
        return VERDICT_BLIND;
    return assessment->traces ? VERDICT_DOUBTFUL : VERDICT_CLEAN;
}

static int judge_one(struct verdicts *verdicts, struct docket *docket,
                     const struct listed_snapshot *entry, struct problem *problem)
{
    struct assessment assessment;

    if (entry->generation >= docket->suspect_from && entry->generation < docket->suspect_below)
        return note_verdict(verdicts, entry, VERDICT_SUSPECT, problem);
    if (verdicts->policy && !verdicts->policy->detect)
        return 0;

    int error = assess_snapshots(verdicts->control, NULL, entry->name,
                                 importing_at(verdicts, entry->arrived_ms), &assessment, problem);

    if (error)
        return error;
    if (assessment.import_under_way)
        verdicts->import_seen_ms = entry->arrived_ms;
    if (assessment.suspect && verdicts->events && entry->generation >= docket->settled_below)
        return raise_alarm(verdicts, docket, entry, assessment.reasons[0], problem);
    error = tell_blindness(verdicts, docket, &assessment, problem);
    return error ? error : note_verdict(verdicts, entry, verdict_of(&assessment), problem);
}

static bool was_deleted(int error)
{
    return error == -ENOENT || error == -ESTALE;
}

int verdicts_judge_new(struct verdicts *verdicts, struct problem *problem)
{
    struct docket docket = {0};
    int error = load_docket(verdicts, verdicts->whole_history ? 0 : BACKLOG_MAX, &docket, problem);

    for (size_t i = 0; !error && i < docket.history.count; i++) {
        const struct listed_snapshot *entry = &docket.history.entries[i];

        if (entry->verdict != VERDICT_NONE || entry->generation <= verdicts->unreadable)
            continue;
        error = judge_one(verdicts, &docket, entry, problem);
        /* Damage in one snapshot must not keep all later ones from being judged. */
        if (error == -EIO || error == -EBADMSG)
            verdicts->unreadable = entry->generation;
        if (was_deleted(error))
            error = 0;
    }
    snapshot_list_free(&docket.history);
    return error;
}

/* Damage only adds up, so halving finds the first snapshot after `base` that shows any. */
static int find_onset(struct verdicts *verdicts, const struct snapshot_list *history, size_t base,
                      size_t *onset, struct problem *problem)
{
    const struct listed_snapshot *entries = history->entries;
    size_t low = base + 1;

    for (*onset = history->count - 1; low < *onset;) {
        size_t middle = low + (*onset - low) / 2;
        struct assessment assessment;
        int error = assess_snapshots(verdicts->control, entries[base].name, entries[middle].name,
                                     importing_at(verdicts, entries[base].arrived_ms), &assessment,
                                     problem);

        if (error && !was_deleted(error))
            return error;
        if (error || assessment.traces || assessment.suspect)
            *onset = middle;
        else
            low = middle + 1;
    }
    return 0;
}

static int compare_with(struct verdicts *verdicts, struct docket *docket, size_t base,
                        struct problem *problem)
{
    const struct snapshot_list *history = &docket->history;
    const struct listed_snapshot *old = &history->entries[base];
    const struct listed_snapshot *new = &history->entries[history->count - 1];
    struct assessment assessment;
    char reason[REASON_BYTES + 64];
    size_t onset;
    int error = assess_snapshots(verdicts->control, old->name, new->name,
                                 importing_at(verdicts, old->arrived_ms), &assessment, problem);

    if (error || !assessment.suspect)
        return was_deleted(error) ? 0 : error;
    error = find_onset(verdicts, history, base, &onset, problem);
    snprintf(reason, sizeof(reason), "over %s, %s",
             format_duration(new->arrived_ms - old->arrived_ms).text, assessment.reasons[0]);
    return error ? error : raise_alarm(verdicts, docket, &history->entries[onset], reason, problem);
}

/* The newest snapshot that is `span_ms` older than the last, or else the oldest that counts. */
static size_t choose_base(const struct docket *docket, uint64_t span_ms)
{
    const struct listed_snapshot *entries = docket->history.entries;
    size_t last = docket->history.count - 1;
    size_t base = last;

    while (base > 0 && entries[base - 1].generation >= docket->settled_below &&
           entries[last].arrived_ms - entries[base].arrived_ms < span_ms)
        base--;
    return base;
}

static bool is_time_to_look(struct verdicts *verdicts, const struct snapshot_list *history,
                            size_t span, uint64_t span_ms)
{
    uint64_t newest = history->entries[history->count - 1].generation;
    uint64_t last_ms = verdicts->looked_back[span].at_ms;

    if (verdicts->looked_back[span].generation == newest ||
        (last_ms && history->clock_ms < last_ms + span_ms / 3))
        return false;
    verdicts->looked_back[span].at_ms = history->clock_ms;
    verdicts->looked_back[span].generation = newest;
    return true;
}

int verdicts_look_back(struct verdicts *verdicts, struct problem *problem)
{
    struct docket docket = {0};
    const struct snapshot_list *history = &docket.history;
    int error = verdicts->policy->detect ? load_docket(verdicts, 0, &docket, problem) : 0;
    /* Whoever reports an attack does not know when it began, so that gets one look at every span.
     */
    bool reported = docket.reported_serial > verdicts->alarm_examined;
    /* A verdict has covered the snapshot before the last, unless an alarm took its place. */
    size_t compared = excess(history->count, reported ? 1 : 2);

    for (size_t i = 0; !error && i < JUDGE_SPANS && compared > 0; i++) {
        uint64_t span_ms = spans[i] * verdicts->policy->tiers[0].every_ms;
        size_t base = choose_base(&docket, span_ms);

        if (base >= compared ||
            (!reported && (docket.alarm_active || !is_time_to_look(verdicts, history, i, span_ms))))
            continue;
        compared = base;
        error = compare_with(verdicts, &docket, base, problem);
    }
    if (reported && !error)
        verdicts->alarm_examined = docket.reported_serial;
    snapshot_list_free(&docket.history);
    return error;
}
