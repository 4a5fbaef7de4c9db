/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/verdicts.h"

#include "common/bytes.h"
#include "snapshotter/docket.h"

/* History from before the snapshotter ran must not delay the verdict on what happens now. */
#define BACKLOG_MAX 32
#define POPULATION_WORTH_AN_ALARM 40 /* an empty filesystem has a dozen or two of its own */

static bool detects(const struct verdicts *verdicts)
{
    return !verdicts->policy || verdicts->policy->detect;
}

static void note_method(struct verdicts *verdicts, bool by_blocks, const struct problem *cause)
{
    if (verdicts->events && by_blocks && !verdicts->by_blocks)
        events_log(verdicts->events, "verdicts go by blocks, not files: %s", cause->text);
    if (verdicts->events && !by_blocks && verdicts->by_blocks)
        events_log(verdicts->events, "verdicts go by files");
    verdicts->by_blocks = by_blocks;
}

/* The helper's ledger stays at the last snapshot that it could open. */
static bool has_lost_filesystem(const struct verdicts *verdicts, const struct docket *docket,
                                const struct listed_snapshot *entry, int error)
{
    return error == -EMEDIUMTYPE && entry->parent && entry->parent == verdicts->trail.at &&
           verdicts->trail.population >= POPULATION_WORTH_AN_ALARM &&
           entry->generation >= docket->settled_below;
}

static int condemn(struct verdicts *verdicts, struct docket *docket,
                   const struct listed_snapshot *entry, enum snapshot_verdict *verdict,
                   struct problem *problem)
{
    *verdict = VERDICT_SUSPECT;
    return verdicts->events
               ? docket_raise(verdicts, docket, entry, "the filesystem was overwritten", problem)
               : 0;
}

/*
 * Whoever writes to the disk itself changes no file, so blocks are asked about what is left over.
 * What comes before the base has been acknowledged, and is nothing to compare with.
 */
static bool blocks_have_a_say(const struct verdicts *verdicts, const struct docket *docket,
                              const struct listed_snapshot *entry)
{
    return verdicts->trail.compared ? verdicts->trail.unexplained
                                    : entry->parent && entry != docket->base;
}

static int judge(struct verdicts *verdicts, struct docket *docket,
                 const struct listed_snapshot *entry, enum snapshot_verdict *verdict,
                 struct problem *problem)
{
    if (!entry->in_line)
        return docket_condemns(docket, entry)
                   ? 0
                   : judge_by_blocks(verdicts, docket, entry, verdict, problem);

    const bool had_files = verdicts->trail.at != 0;

    verdicts->unconfirmed = false;

    int error = judge_by_files(verdicts, docket, entry, verdict, problem);
    const bool by_files = !error;
    enum snapshot_verdict of_blocks;

    if (error && (was_deleted(error) || !files_are_unreadable(error)))
        return error;
    note_method(verdicts, !by_files, problem);
    if (has_lost_filesystem(verdicts, docket, entry, error))
        return condemn(verdicts, docket, entry, verdict, problem);
    if (docket_condemns(docket, entry) || entry->verdict != VERDICT_NONE ||
        *verdict == VERDICT_SUSPECT || (by_files && !blocks_have_a_say(verdicts, docket, entry)))
        return 0;
    error = judge_by_blocks(verdicts, docket, entry, &of_blocks, problem);
    if (!error && (!by_files || of_blocks == VERDICT_SUSPECT))
        *verdict = of_blocks;
    /* A filesystem that has become unreadable is nothing to recover to. */
    if (!by_files && (had_files || verdicts->trail.at) && *verdict == VERDICT_CLEAN)
        *verdict = VERDICT_DOUBTFUL;
    return error;
}

static int judge_one(struct verdicts *verdicts, struct docket *docket,
                     const struct listed_snapshot *entry, struct problem *problem)
{
    enum snapshot_verdict verdict = VERDICT_NONE;
    const int error = detects(verdicts) ? judge(verdicts, docket, entry, &verdict, problem) : 0;

    if (docket_condemns(docket, entry))
        verdict = VERDICT_SUSPECT;
    if (error || verdict == VERDICT_NONE || entry->verdict != VERDICT_NONE)
        return error;
    return docket_note(verdicts, entry, verdict, problem);
}

/* The ledger must also see those that an alarm has marked, and be ready before the first change. */
static bool is_due(const struct verdicts *verdicts, const struct docket *docket,
                   const struct listed_snapshot *entry)
{
    if (entry->generation <= verdicts->unreadable)
        return false;
    if (entry->verdict == VERDICT_NONE)
        return true;
    if (!verdicts->events || !entry->in_line || verdicts->by_blocks)
        return false;
    return verdicts->trail.at ? entry->generation > verdicts->trail.at
                              : !snapshot_list_next(&docket->history, entry);
}

int verdicts_judge_new(struct verdicts *verdicts, struct problem *problem)
{
    struct docket docket = {0};
    int error = docket_load(verdicts->control, &docket, problem);
    const size_t count = docket.history.count;

    for (size_t i = verdicts->whole_history ? 0 : excess(count, BACKLOG_MAX); !error && i < count;
         i++) {
        const struct listed_snapshot *entry = &docket.history.entries[i];

        if (!is_due(verdicts, &docket, entry))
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

int verdicts_judge_at_rest(struct verdicts *verdicts, struct problem *problem)
{
    struct docket docket = {0};
    int error = docket_load(verdicts->control, &docket, problem);
    const struct listed_snapshot *last = snapshot_list_before(&docket.history, UINT64_MAX);

    if (!error && last && last->generation == verdicts->trail.at) {
        verdicts->unconfirmed = false;
        error = weigh_at_rest(verdicts, &docket, problem);
    }
    snapshot_list_free(&docket.history);
    return error;
}

int verdicts_look_back(struct verdicts *verdicts, struct problem *problem)
{
    struct docket docket = {0};
    int error = detects(verdicts) ? docket_load(verdicts->control, &docket, problem) : 0;
    const bool reported = docket.reported_serial > verdicts->alarm_examined && docket.history.count;
    bool by_blocks = verdicts->by_blocks && verdicts->events;

    if (!error && reported) {
        error = look_back_by_files(verdicts, &docket, problem);
        by_blocks = files_are_unreadable(error);
    }
    if (by_blocks && (!error || reported))
        error = look_back_by_blocks(verdicts, &docket, reported, problem);
    if (reported && !error)
        verdicts->alarm_examined = docket.reported_serial;
    snapshot_list_free(&docket.history);
    return error;
}

void verdicts_end(struct verdicts *verdicts)
{
    inspector_free(verdicts->trail.inspector);
    hint_lender_stop(verdicts->hints);
}
