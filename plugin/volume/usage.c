/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Every question here is the difference between two plans, each of which keeps some versions and
 * deletes the rest. Under a plan, a kept version costs all that it shows, less what it shares with
 * its nearest kept ancestor. So only versions that the plans treat differently need a look.
 */
#include "volume/usage.h"

#include "common/bytes.h"
#include "volume/lineage.h"
#include "volume/shared_blocks.h"

#include <errno.h>
#include <stdlib.h>

/* For each figure of usage_held. */
#define HELD_NODE_BUDGET ((uint64_t)4096)
#define HELD_SNAPSHOTS_MAX 128U

/* A version may vanish between being listed and being measured. */
#define ATTEMPTS 8

struct usage_fate {
    bool wanted;
    bool kept;         /* wanted, or the point where two kept branches meet */
    uint32_t branches; /* children with something kept at or below them */
    uint32_t ancestor; /* the nearest that is kept, or LINEAGE_NONE */
};

struct usage_comparison {
    struct volume *volume;
    struct lineage lineage;
    struct usage_fate *more, *fewer; /* the two plans, by position in the lineage */
    uint64_t node_budget;
    uint64_t measurements_left;
    bool estimated;
};

static void comparison_end(struct usage_comparison *job)
{
    lineage_free(&job->lineage);
    free(job->more);
    free(job->fewer);
}

static int comparison_begin(struct usage_comparison *job, struct volume *volume)
{
    *job = (struct usage_comparison){.volume = volume};
    int error = lineage_load(volume, &job->lineage);
    job->more = calloc(job->lineage.count + 1, sizeof *job->more);
    job->fewer = calloc(job->lineage.count + 1, sizeof *job->fewer);
    return error ? error : job->more && job->fewer ? 0 : -ENOMEM;
}

/* Works out the rest of a plan from what it wants. */
static void settle(const struct lineage *lineage, struct usage_fate *plan)
{
    for (uint32_t i = 0; i < lineage->count; i++)
        plan[i].branches = 0;
    for (uint32_t i = lineage->count; i-- > 0;) {
        const uint32_t parent = lineage->versions[i].parent;
        plan[i].kept = plan[i].wanted || plan[i].branches > 1;
        if (parent != LINEAGE_NONE && (plan[i].wanted || plan[i].branches > 0))
            plan[parent].branches++;
    }
    for (uint32_t i = 0; i < lineage->count; i++) {
        const uint32_t parent = lineage->versions[i].parent;
        plan[i].ancestor =
            parent == LINEAGE_NONE || plan[parent].kept ? parent : plan[parent].ancestor;
    }
}

static bool treated_alike(const struct usage_fate *a, const struct usage_fate *b)
{
    return a->kept == b->kept && (!a->kept || a->ancestor == b->ancestor);
}

static bool needs_measuring(const struct usage_fate *fate)
{
    return fate->kept && fate->ancestor != LINEAGE_NONE;
}

/* Adds what a version costs under a plan. What one measurement leaves of the budget, the next gets.
 */
static int add_cost(struct usage_comparison *job, const struct usage_fate *plan, uint32_t position,
                    uint64_t *total)
{
    const struct relative *versions = job->lineage.versions;
    struct shared_blocks sharing = {0};
    if (needs_measuring(&plan[position])) {
        int error = shared_blocks_measure(job->volume, versions[position].id,
                                          versions[plan[position].ancestor].generation,
                                          job->node_budget / job->measurements_left--, &sharing);
        if (error)
            return error;
        job->node_budget = excess(job->node_budget, sharing.nodes_read);
        job->estimated |= sharing.estimated;
    }
    if (plan[position].kept)
        *total += excess(versions[position].bytes, sharing.bytes);
    return 0;
}

/* How much more space the plan `more` takes than the plan `fewer`. */
static int compare(struct usage_comparison *job, uint64_t node_budget, uint64_t *bytes)
{
    settle(&job->lineage, job->more);
    settle(&job->lineage, job->fewer);
    job->node_budget = node_budget;
    job->measurements_left = 0;
    for (uint32_t i = 0; i < job->lineage.count; i++) {
        if (!treated_alike(&job->more[i], &job->fewer[i]))
            job->measurements_left +=
                needs_measuring(&job->more[i]) + needs_measuring(&job->fewer[i]);
    }

    uint64_t more = 0, fewer = 0;
    int error = 0;
    for (uint32_t i = 0; i < job->lineage.count && !error; i++) {
        if (treated_alike(&job->more[i], &job->fewer[i]))
            continue;
        error = add_cost(job, job->more, i, &more);
        if (!error)
            error = add_cost(job, job->fewer, i, &fewer);
    }
    *bytes = excess(more, fewer);
    return error;
}

static int forecast_deletion(struct usage_comparison *job, struct version_id version,
                             struct deletion_forecast *forecast)
{
    const uint32_t doomed = lineage_find(&job->lineage, version);
    if (doomed == LINEAGE_NONE)
        return -ESTALE;
    for (uint32_t i = 0; i < job->lineage.count; i++) {
        job->more[i].wanted = job->lineage.versions[i].kind != VERSION_HIDDEN;
        job->fewer[i].wanted = job->more[i].wanted && i != doomed;
    }
    int error = compare(job, SHARED_BLOCKS_EXACT, &forecast->freed_bytes);
    forecast->deferred = job->fewer[doomed].kept;
    return error;
}

static bool is_wanted_snapshot(const struct relative *version, const uint64_t *locked_at_ms)
{
    return version->kind == VERSION_SNAPSHOT &&
           (!locked_at_ms || version->locked_until_ms > *locked_at_ms);
}

/* An even spread of at most HELD_SNAPSHOTS_MAX, with the first and the last. */
struct spread {
    uint64_t count, seen;
};

static bool spread_takes_next(struct spread *spread)
{
    const uint64_t index = spread->seen++;
    return index % divide_up(spread->count, HELD_SNAPSHOTS_MAX) == 0 ||
           spread->seen == spread->count;
}

/*
 * What snapshots hold beyond the heads: all of them, or those locked at a time. Of too many, an
 * even spread is kept, which misses only data that both came and went between two of those. The
 * ends of branches have a spread of their own, since nothing after them stands in for them.
 */
static int held_by_snapshots(struct usage_comparison *job, const uint64_t *locked_at_ms,
                             uint64_t *bytes)
{
    const struct lineage *lineage = &job->lineage;
    struct spread inner = {0}, ends = {0};
    for (uint32_t i = 0; i < lineage->count; i++) {
        const struct relative *version = &lineage->versions[i];
        if (is_wanted_snapshot(version, locked_at_ms))
            (version->end == i + 1 ? &ends : &inner)->count++;
    }
    for (uint32_t i = 0; i < lineage->count; i++) {
        const struct relative *version = &lineage->versions[i];
        job->fewer[i].wanted = version->kind != VERSION_SNAPSHOT && version->kind != VERSION_HIDDEN;
        job->more[i].wanted = job->fewer[i].wanted;
        if (is_wanted_snapshot(version, locked_at_ms)) {
            job->more[i].wanted = spread_takes_next(version->end == i + 1 ? &ends : &inner);
            job->estimated |= !job->more[i].wanted;
        }
    }
    return compare(job, HELD_NODE_BUDGET, bytes);
}

static int measure_held(struct usage_comparison *job, struct held_usage *held)
{
    struct volume_status status;
    volume_status(job->volume, &status);
    int error = held_by_snapshots(job, NULL, &held->history_bytes);
    if (!error)
        error = held_by_snapshots(job, &status.clock_ms, &held->locked_bytes);
    /* Samples can miss either way. */
    held->locked_bytes = min_u64(held->locked_bytes, status.used_bytes);
    held->history_bytes =
        max_u64(held->locked_bytes, min_u64(held->history_bytes, status.used_bytes));
    held->estimated = job->estimated;
    return error;
}

static int explain(int error, struct problem *problem)
{
    if (error == -ESTALE)
        return problem_set(problem, error,
                           "versions were deleted while their space was counted; try again");
    return error ? problem_set(problem, error, "cannot count space: %s", error_text(error)) : 0;
}

int usage_forecast_deletion(struct volume *volume, struct version_id version,
                            struct deletion_forecast *forecast, struct problem *problem)
{
    int error = -ESTALE;
    for (int attempt = 0; attempt < ATTEMPTS && error == -ESTALE; attempt++) {
        struct usage_comparison job;
        error = comparison_begin(&job, volume);
        if (!error)
            error = forecast_deletion(&job, version, forecast);
        comparison_end(&job);
    }
    return explain(error, problem);
}

int usage_held(struct volume *volume, struct held_usage *held, struct problem *problem)
{
    *held = (struct held_usage){0};
    int error = -ESTALE;
    for (int attempt = 0; attempt < ATTEMPTS && error == -ESTALE; attempt++) {
        struct usage_comparison job;
        error = comparison_begin(&job, volume);
        if (!error)
            error = measure_held(&job, held);
        comparison_end(&job);
    }
    return explain(error, problem);
}

int usage_shared(struct volume *volume, struct version_id head, uint64_t *bytes,
                 struct problem *problem)
{
    struct version_info info;
    struct shared_blocks sharing = {0};
    int error = version_describe(volume, head, &info);
    if (!error && info.parent.serial != 0) {
        error = version_describe(volume, info.parent, &info);
        if (!error)
            error =
                shared_blocks_measure(volume, head, info.generation, HELD_NODE_BUDGET, &sharing);
    }
    *bytes = sharing.bytes;
    return explain(error, problem);
}
