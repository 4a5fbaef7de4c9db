/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/plan.h"

#include "admin/fileserver/restore/mounted_tree.h"
#include "common/units.h"

#define CLOCK_TICK_MS 20 /* more than the step in which the times of files advance */

static void free_item(void *pointer)
{
    struct plan_item *item = pointer;
    g_free(item->path);
    g_free(item->good_path);
    g_free(item->occupant.path);
    g_free(item->leftover.path);
    g_free(item->failure);
    g_free(item);
}

int plan_start(struct plan *plan, struct history *history, const struct attachment *attachment,
               struct problem *problem)
{
    const char *mountpoint = attachment->mountpoint;
    *plan = (struct plan){.attachment = attachment,
                          .history = history,
                          .items = g_ptr_array_new_with_free_func(free_item),
                          .filler = g_ptr_array_new_with_free_func(free_item)};
    const int error = mounted_tree_open(mountpoint, &plan->live);
    return error ? problem_set(problem, error, "cannot use %s: %s", mountpoint, error_text(error))
                 : 0;
}

void plan_clear(struct plan *plan)
{
    if (plan->live)
        plan->live->calls->close(plan->live);
    if (plan->undone)
        plan->undone->calls->close(plan->undone);
    g_ptr_array_unref(plan->items);
    g_ptr_array_unref(plan->filler);
}

void plan_begin_looking(struct plan *plan)
{
    (void)clock_gettime(CLOCK_REALTIME, &plan->began);
    sleep_ms(CLOCK_TICK_MS);
}

struct plan_item *plan_add(struct plan *plan, const char *kind, const char *path)
{
    struct plan_item *item = g_new(struct plan_item, 1);
    *item = (struct plan_item){.kind = kind, .path = g_strdup(path)};
    g_ptr_array_add(plan->items, item);
    return item;
}

static bool is_before(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

bool plan_displace(struct plan *plan, const char *path, struct displaced *displaced)
{
    struct timespec now;
    if (inode_status_at(mounted_root(plan->live), path, &displaced->seen))
        return true;
    displaced->path = g_strdup(path);
    (void)clock_gettime(CLOCK_REALTIME, &now);
    /* A time in the future tells only of a clock that was set back. */
    return is_before(displaced->seen.changed, plan->began) ||
           is_before(now, displaced->seen.changed);
}

int plan_source(struct plan *plan, const struct plan_item *item, struct file_tree **tree,
                struct problem *problem)
{
    *tree = plan->undone;
    return item->source ? history_tree(plan->history, item->source, tree, problem) : 0;
}

void plan_item_fail(struct plan_item *item, const char *why)
{
    item->outcome = OUTCOME_FAILED;
    g_free(item->failure);
    item->failure = g_strdup(why);
}

const char *plan_item_name(const struct plan_item *item)
{
    return item->path ?: item->leftover.path;
}
