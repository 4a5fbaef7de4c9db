/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/follow.h"

#include "admin/cli/output.h"
#include "admin/fileserver/restore/mounted_tree.h"
#include "admin/fileserver/restore/quiet.h"
#include "common/bytes.h"
#include "common/units.h"
#include "snapshotter/files/trees/scope.h"

#include <errno.h>

#define NARROWED_STEPS_MIN 3 /* narrowing costs as much as one step */
#define TRUSTED_MS 2000      /* a snapshot that has waited longer may have been pruned */

/* One for each snapshot of the line, and then one for the live files. */
struct stop {
    struct history_mount mount;
    uint64_t mounted_ms;
    bool skipped;
};

struct follower {
    struct plan *plan;
    struct ledger *ledger;
    struct stop *stops;
    unsigned first, live;
    struct stop *kept[LEDGER_TREES_KEPT + 1]; /* those that the ledger has, the latest first */
    struct quiet quiet;
    uint64_t time_ms;
};

struct follower *follower_new(struct plan *plan, struct ledger *ledger)
{
    const GPtrArray *line = plan->history->line;
    struct follower *follower = g_new(struct follower, 1);
    *follower = (struct follower){.plan = plan,
                                  .ledger = ledger,
                                  .stops = g_new0(struct stop, line->len + 1),
                                  .live = line->len,
                                  .quiet = quiet_new()};
    for (size_t i = 0; i < line->len; i++)
        follower->stops[i].mount.snapshot = line->pdata[i];
    follower->stops[line->len].mount.tree = plan->live;
    return follower;
}

static void release(const struct follower *follower, struct stop *stop)
{
    if (!stop || !stop->mount.tree || !stop->mount.snapshot)
        return;
    history_unmount(follower->plan->history, stop->mount);
    stop->mount.tree = NULL;
}

void follower_free(struct follower *follower)
{
    for (size_t i = 0; i < follower->live; i++)
        release(follower, &follower->stops[i]);
    quiet_clear(&follower->quiet);
    g_free(follower->stops);
    g_free(follower);
}

/* NULL if it has to be skipped. */
static struct file_tree *reach(const struct follower *follower, struct stop *stop)
{
    struct problem problem;
    if (stop->mount.tree || stop->skipped)
        return stop->mount.tree;
    stop->skipped = history_mount(follower->plan->history, &stop->mount, &problem) != 0;
    stop->mounted_ms = monotonic_ms();
    if (stop->skipped && !interrupted() &&
        !history_has_lost(follower->plan->history, stop->mount.snapshot)) {
        progress_clear();
        notice("%s. Going on without it, so some files may come back older", problem.text);
    }
    return stop->mount.tree;
}

static int advance(struct follower *follower, unsigned index, struct problem *problem)
{
    struct stop *stop = &follower->stops[index];
    const struct past_snapshot *snapshot = stop->mount.snapshot;
    const int64_t wall_ms = snapshot ? snapshot->identity.time * 1000 : wall_clock_ms();
    release(follower, follower->kept[LEDGER_TREES_KEPT]);
    for (size_t i = LEDGER_TREES_KEPT; i > 0; i--)
        follower->kept[i] = follower->kept[i - 1];
    follower->kept[0] = stop;
    follower->time_ms = max_u64(follower->time_ms, (uint64_t)wall_ms);

    const struct scope scope = {.quiet = follower->quiet.ids};
    const struct ledger_step step = {.tree = stop->mount.tree,
                                     .label = index + 1,
                                     .time_ms = follower->time_ms,
                                     .scope = &scope};
    const int error = ledger_advance(follower->ledger, &step);
    follower->plan->unreadable += mounted_failures(step.tree);
    return error ? problem_set(problem, error, "cannot compare the files: %s", error_text(error))
                 : 0;
}

static int take_step(struct follower *follower, unsigned index, struct problem *problem)
{
    struct stop *stop = &follower->stops[index];
    if (!reach(follower, stop))
        return 0;
    if (stop->mount.snapshot && monotonic_ms() > stop->mounted_ms + TRUSTED_MS &&
        history_has_lost(follower->plan->history, stop->mount.snapshot)) {
        release(follower, stop);
        return 0;
    }
    progress_step("Comparing snapshots", index - follower->first, follower->live - follower->first);
    return advance(follower, index, problem);
}

/* Narrowing starts from the ledger's own latest tree, so it holds also if some were skipped. */
static int take_steps(struct follower *follower, unsigned from, unsigned to,
                      struct problem *problem)
{
    if (interrupted())
        return problem_set(problem, -EINTR, "interrupted");
    if (from == to)
        return take_step(follower, to, problem);
    const unsigned wide = follower->quiet.added->len, middle = from + (to - from) / 2;
    struct file_tree *end =
        to - from + 1 >= NARROWED_STEPS_MIN ? reach(follower, &follower->stops[to]) : NULL;
    if (end)
        quiet_narrow(&follower->quiet, follower->kept[0]->mount.tree, end);
    int error = take_steps(follower, from, middle, problem);
    if (!error)
        error = take_steps(follower, middle + 1, to, problem);
    quiet_widen(&follower->quiet, wide);
    return error;
}

int follower_run(struct follower *follower, unsigned first, struct problem *problem)
{
    follower->first = first;
    progress_step("Comparing snapshots", 0, follower->live - first);
    int error = history_mount(follower->plan->history, &follower->stops[first].mount, problem);
    if (!error)
        error = advance(follower, first, problem);
    plan_begin_looking(follower->plan);
    if (!error)
        error = take_steps(follower, first + 1, follower->live, problem);
    progress_clear();
    return error;
}
