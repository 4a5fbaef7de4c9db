/* SPDX-License-Identifier: BSD-3-Clause */
/* Verdicts where files cannot be read, from a sample of the blocks that changed. */
#include "snapshotter/docket.h"

#include "common/bytes.h"
#include "common/units.h"
#include "snapshotter/files/contents.h"

/* An upload reaches the volume in bursts, whenever the file server empties its cache. */
#define IMPORT_PAUSE_MS 120000

#define USUAL_PERIOD_MS 5000

/* In periods of the most frequent schedule: by default 30 s, 5 minutes, an hour, a day and a week.
 */
static const uint64_t spans[JUDGE_SPANS] = {6, 60, 720, 17280, 120960};

static bool importing_at(const struct verdicts *verdicts, uint64_t clock_ms)
{
    return verdicts->import_seen_ms && clock_ms < verdicts->import_seen_ms + IMPORT_PAUSE_MS;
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

int judge_by_blocks(struct verdicts *verdicts, struct docket *docket,
                    const struct listed_snapshot *entry, enum snapshot_verdict *verdict,
                    struct problem *problem)
{
    struct assessment assessment;
    int error = assess_snapshots(verdicts->control, NULL, entry->name,
                                 importing_at(verdicts, entry->arrived_ms), &assessment, problem);

    if (error)
        return error;
    if (assessment.import_under_way)
        verdicts->import_seen_ms = entry->arrived_ms;
    *verdict = verdict_of(&assessment);
    if (assessment.suspect && verdicts->events && entry->generation >= docket->settled_below)
        return docket_raise(verdicts, docket, entry, assessment.reasons[0], problem);
    return tell_blindness(verdicts, docket, &assessment, problem);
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
    return error ? error
                 : docket_raise(verdicts, docket, &history->entries[onset], reason, problem);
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

/* Whoever reports an attack does not know when it began, so that gets one look at every span. */
int look_back_by_blocks(struct verdicts *verdicts, struct docket *docket, bool reported,
                        struct problem *problem)
{
    const struct snapshot_list *history = &docket->history;
    const uint64_t period_ms =
        verdicts->policy ? verdicts->policy->tiers[0].every_ms : USUAL_PERIOD_MS;
    /* A verdict has covered the snapshot before the last, unless an alarm took its place. */
    size_t compared = excess(history->count, reported ? 1 : 2);
    int error = 0;

    for (size_t i = 0; !error && i < JUDGE_SPANS && compared > 0; i++) {
        uint64_t span_ms = spans[i] * period_ms;
        size_t base = choose_base(docket, span_ms);

        if (base >= compared || (!reported && (docket->alarm_active ||
                                               !is_time_to_look(verdicts, history, i, span_ms))))
            continue;
        compared = base;
        error = compare_with(verdicts, docket, base, problem);
    }
    return error;
}
