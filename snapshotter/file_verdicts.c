/* SPDX-License-Identifier: BSD-3-Clause */
/* Verdicts from the helper's ledger, which runs on from one snapshot to the next. */
#include "snapshotter/docket.h"

#include "common/bytes.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "common/units.h"

#define LATELY_MS (10 * MINUTE_MS)
#define NEEDED_LOCKS_MAX 256
#define STEP_LIMIT_MS 120000
#define PAUSE_MS_MIN 10000
#define NEW_DAMAGE_FILES 5
#define GROWTH_WORTH_TELLING 10

static void start_inspector(struct verdicts *verdicts)
{
    struct problem ignored;
    json_t *status = NULL;

    if (verdicts->trail.inspector)
        return;
    if (verdicts->events && control_call(verdicts->control, "status", NULL, &status, &ignored) == 0)
        verdicts->hints = hint_lender_start(member_text(status, "id"));
    json_decref(status);
    verdicts->trail.effort = TRAIL_EFFORT;
    verdicts->trail.prepares = verdicts->hints != NULL;
    verdicts->trail.inspector =
        inspector_new(&(struct inspector_options){.control = verdicts->control,
                                                  .hints = hint_lender_file(verdicts->hints),
                                                  .owns_hints = true,
                                                  .limit_ms = verdicts->events ? STEP_LIMIT_MS : 0,
                                                  .cancelled = verdicts->cancelled,
                                                  .context = verdicts->context});
}

/* The last that is so much older than `entry`, but none from before what has been settled. */
static const struct listed_snapshot *older_by(const struct docket *docket,
                                              const struct listed_snapshot *entry, uint64_t span_ms)
{
    const struct snapshot_list *history = &docket->history;
    const struct listed_snapshot *found = docket->base;

    for (const struct listed_snapshot *next = found; next && next < entry;
         next = snapshot_list_next(history, next))
        if (next->arrived_ms + span_ms <= entry->arrived_ms)
            found = next;
    return found;
}

static int stride_to(struct trail *trail, const struct listed_snapshot *stop, bool coarse,
                     struct problem *problem)
{
    const int error = stop->generation > trail->at ? trail_step(trail, stop, coarse, problem) : 0;

    return files_are_unreadable(error) ? 0 : error;
}

/* In a few long strides and then step by step, so that a restart does not wipe an attack's slate.
 */
static int catch_up(struct verdicts *verdicts, const struct docket *docket,
                    const struct listed_snapshot *entry, struct problem *problem)
{
    static const uint64_t strides_ms[] = {WEEK_MS, DAY_MS, HOUR_MS, LATELY_MS};
    const struct listed_snapshot *stop = snapshot_list_find(&docket->history, entry->parent);
    /* What has made the helper fail once may lie in the past. */
    const bool strides =
        stop && !verdicts->trail_pause_ms && entry->generation >= docket->settled_below;
    int error = 0;

    verdicts->trail.at = 0;
    verdicts->trail_is_whole = false;
    for (size_t i = 0; !error && strides && i < sizeof strides_ms / sizeof *strides_ms; i++) {
        stop = older_by(docket, entry, strides_ms[i]);
        error = stop < entry ? stride_to(&verdicts->trail, stop, true, problem) : 0;
    }
    for (; !error && stop && stop < entry; stop = snapshot_list_next(&docket->history, stop)) {
        const bool lately = stop->arrived_ms + LATELY_MS / 2 > entry->arrived_ms;

        error = stride_to(&verdicts->trail, stop, !lately, problem);
    }
    return error;
}

static const struct listed_snapshot *start_of_look_back(const struct docket *docket)
{
    return older_by(docket, &docket->history.entries[docket->history.count - 1], WEEK_MS);
}

/* Up to `end`, and afresh unless it is under way. This ledger forgets nothing. */
static int follow_whole(struct verdicts *verdicts, const struct docket *docket,
                        const struct listed_snapshot *end, struct problem *problem)
{
    struct trail *trail = &verdicts->trail;

    if (!verdicts->trail_is_whole)
        trail->at = 0;
    verdicts->trail_is_whole = true;
    trail->prepares = false;
    return trail_go_on(trail, &docket->history, start_of_look_back(docket), end, problem);
}

/* A command that is going to look back gives its verdicts on the way. */
static bool lies_on_look_back(const struct verdicts *verdicts, const struct docket *docket,
                              const struct listed_snapshot *entry)
{
    return !verdicts->events && docket->reported_serial > verdicts->alarm_examined &&
           !verdicts->trail_pause_ms && !verdicts->by_blocks && entry > start_of_look_back(docket);
}

/* One that keeps failing could delay every verdict, so it gets ever longer pauses. */
static int step(struct verdicts *verdicts, const struct docket *docket,
                const struct listed_snapshot *entry, struct problem *problem)
{
    struct trail *trail = &verdicts->trail;
    const struct listed_snapshot *reached = snapshot_list_find(&docket->history, trail->at);
    const uint64_t settled_below =
        entry->generation >= docket->settled_below ? docket->settled_below : 0;
    int error = 0;

    if (monotonic_ms() < verdicts->trail_resumes_ms)
        return problem_set(problem, -ECHILD, "the helper that reads files has failed");
    start_inspector(verdicts);
    if (lies_on_look_back(verdicts, docket, entry))
        error = follow_whole(verdicts, docket, entry, problem);
    else if (!reached || !reached->in_line || reached >= entry ||
             settled_below != verdicts->trail_settled_below)
        error = catch_up(verdicts, docket, entry, problem);
    verdicts->trail_settled_below = settled_below;
    if (!error)
        error = trail_step(trail, entry, false, problem);
    if (error == -ECHILD) {
        verdicts->trail_pause_ms =
            min_u64(max_u64(2 * verdicts->trail_pause_ms, PAUSE_MS_MIN), HOUR_MS);
        verdicts->trail_resumes_ms = monotonic_ms() + verdicts->trail_pause_ms;
    } else if (!error) {
        verdicts->trail_pause_ms = 0;
    }
    return error;
}

/* The snapshot at the onset may have been pruned. */
static const struct listed_snapshot *first_damaged(const struct docket *docket,
                                                   const struct suspicion *suspicion)
{
    const struct listed_snapshot *entry = snapshot_list_next(&docket->history, NULL);
    const uint64_t onset = max_u64(suspicion->onset, docket->settled_below);

    while (entry && entry->generation < onset)
        entry = snapshot_list_next(&docket->history, entry);
    return entry;
}

/* Files that were saved during the attack and then hit are whole nowhere else. */
static void lock_needed(struct verdicts *verdicts, const struct docket *docket,
                        const struct suspicion *suspicion)
{
    const uint64_t lock_ms = docket->lock_ms;
    struct problem ignored;

    for (size_t i = 0; i < suspicion->needed_count; i++) {
        const struct listed_snapshot *entry =
            snapshot_list_find(&docket->history, suspicion->needed[i]);

        if (entry && entry->locked_until_ms < entry->arrived_ms + lock_ms &&
            verdicts->needed_locks++ < NEEDED_LOCKS_MAX)
            control_call(verdicts->control, "snapshot.lock",
                         json_pack("{s:s, s:I, s:b}", "name", entry->name, "lock_ms",
                                   (json_int_t)lock_ms, "at_least", true),
                         NULL, &ignored);
    }
}

static int report(struct verdicts *verdicts, struct docket *docket,
                  const struct suspicion *suspicion, const char *lead, struct problem *problem)
{
    const struct listed_snapshot *first = first_damaged(docket, suspicion);
    AUTO_FREE char *damage = suspicion_text(suspicion);
    AUTO_FREE char *reason = text_format("%s%s", lead, damage);

    verdicts->told_files = suspicion->files;
    verdicts->told_ms = docket->history.clock_ms;
    return first ? docket_raise(verdicts, docket, first, reason, problem) : 0;
}

/* An attack that goes on is told of as it grows tenfold, after a lull, and once an hour. */
static bool is_news(struct verdicts *verdicts, const struct docket *docket,
                    const struct suspicion *suspicion)
{
    const bool after_lull =
        suspicion->latest_ms > verdicts->damage_ms + 2 * verdicts->policy->tiers[0].every_ms;
    const uint64_t told = verdicts->told_files = min_u64(verdicts->told_files, suspicion->files);

    if (suspicion->files < told + NEW_DAMAGE_FILES || !suspicion->traces)
        return false;
    verdicts->damage_ms = suspicion->latest_ms;
    return after_lull || suspicion->files >= GROWTH_WORTH_TELLING * told ||
           docket->history.clock_ms > verdicts->told_ms + HOUR_MS;
}

static int act_on(struct verdicts *verdicts, struct docket *docket,
                  const struct suspicion *suspicion, struct problem *problem)
{
    int error = 0;

    if (!docket->alarm_active) {
        verdicts->needed_locks = 0;
        verdicts->damage_ms = suspicion->latest_ms;
        error = report(verdicts, docket, suspicion, "damage to ", problem);
    } else if (is_news(verdicts, docket, suspicion)) {
        error = report(verdicts, docket, suspicion, "more damage, now to ", problem);
    }
    lock_needed(verdicts, docket, suspicion);
    return error;
}

/* Without an alarm, which would do this. */
static int mark_since_onset(struct verdicts *verdicts, const struct docket *docket,
                            const struct listed_snapshot *entry, const struct suspicion *suspicion,
                            struct problem *problem)
{
    const struct listed_snapshot *first = first_damaged(docket, suspicion);

    /* Those after it need no mark, since the last clean snapshot precedes every suspect one. */
    return first && first < entry && first->verdict != VERDICT_SUSPECT
               ? docket_note(verdicts, first, VERDICT_SUSPECT, problem)
               : 0;
}

int judge_by_files(struct verdicts *verdicts, struct docket *docket,
                   const struct listed_snapshot *entry, enum snapshot_verdict *verdict,
                   struct problem *problem)
{
    const bool is_last = !snapshot_list_next(&docket->history, entry);
    struct suspicion suspicion;
    int error = step(verdicts, docket, entry, problem);

    if (!error)
        error = trail_weigh(&verdicts->trail,
                            (verdicts->trail_is_whole ? 0 : WEIGH_FORGETTING) |
                                (is_last && !verdicts->events ? WEIGH_AT_REST : 0),
                            &suspicion, problem);
    if (error)
        return error;
    verdicts->unconfirmed = suspicion.unconfirmed && !docket->alarm_active;
    *verdict = suspicion.suspect                                   ? VERDICT_SUSPECT
               : suspicion.traces || verdicts->trail.less_readable ? VERDICT_DOUBTFUL
                                                                   : VERDICT_CLEAN;
    if (!suspicion.suspect || entry->generation < docket->settled_below)
        return 0;
    return verdicts->events ? act_on(verdicts, docket, &suspicion, problem)
                            : mark_since_onset(verdicts, docket, entry, &suspicion, problem);
}

int weigh_at_rest(struct verdicts *verdicts, struct docket *docket, struct problem *problem)
{
    struct suspicion suspicion;
    const int error = trail_weigh(&verdicts->trail, WEIGH_AT_REST, &suspicion, problem);

    return error || !suspicion.suspect || verdicts->trail.at < docket->settled_below
               ? error
               : act_on(verdicts, docket, &suspicion, problem);
}

/* It takes even a little damage seriously. */
int look_back_by_files(struct verdicts *verdicts, struct docket *docket, struct problem *problem)
{
    const struct snapshot_list *history = &docket->history;
    struct suspicion suspicion;

    if (!start_of_look_back(docket))
        return 0;
    start_inspector(verdicts);
    int error = follow_whole(verdicts, docket, NULL, problem);
    if (!error)
        error = trail_weigh(&verdicts->trail, WEIGH_ALARMED | WEIGH_AT_REST, &suspicion, problem);
    verdicts->trail.at = 0;
    verdicts->trail_is_whole = false;
    if (error || !suspicion.files ||
        (!suspicion.suspect && suspicion.latest_ms + DAY_MS < history->clock_ms))
        return error;
    verdicts->damage_ms = suspicion.latest_ms;
    verdicts->told_files = suspicion.files;
    verdicts->needed_locks = 0;
    lock_needed(verdicts, docket, &suspicion);

    const struct listed_snapshot *onset = first_damaged(docket, &suspicion);

    return onset && onset->generation < docket->suspect_from
               ? report(verdicts, docket, &suspicion, "damage to ", problem)
               : 0;
}
