/* SPDX-License-Identifier: BSD-3-Clause */
/* Plans to bring back what the ledger finds damaged, from a good snapshot up to the live files. */
#include "admin/cli/command.h"
#include "admin/fileserver/restore/follow.h"
#include "admin/fileserver/restore/mounted_tree.h"
#include "admin/fileserver/restore/plan.h"
#include "common/bytes.h"
#include "common/escape.h"
#include "common/name.h"
#include "snapshotter/files/inspector.h"
#include "snapshotter/files/trees/file_walk.h"

#include <errno.h>
#include <sys/stat.h>

struct repairing {
    struct plan *plan;
    char *const *paths;
    struct inspector *inspector;
    struct ledger *ledger;
    struct problem cause; /* of the examiner's failure */
    uint64_t counted;
};

static int examine(void *context, struct file_tree *tree, struct file_ref file, uint64_t size,
                   uint64_t effort, struct condition *condition, uint64_t *spent)
{
    struct repairing *repairing = context;
    AUTO_CLOSE const int opened = interrupted() ? -EINTR : mounted_open_file(tree, file.path);
    *condition = (struct condition){.kind = CONDITION_UNREADABLE};
    *spent = 0;
    if (opened < 0)
        return tree_error_is_local(opened) ? 0 : opened;
    return inspector_examine(repairing->inspector, opened, size, effort, condition, spent,
                             &repairing->cause);
}

/* Accents match in either spelling. */
static bool lies_within(const char *path, const char *folder)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    g_auto(GStrv) wanted = g_strsplit(folder, "/", -1);
    for (size_t i = 0; wanted[i]; i++)
        if (!names[i] || !name_among((const char *[]){names[i]}, 1, wanted[i]))
            return false;
    return true;
}

/* A path may be typed as it is, or as a plan shows it. */
static bool is_wanted(const struct repairing *repairing, const char *path)
{
    for (char *const *typed = repairing->paths; path && *typed; typed++) {
        AUTO_FREE char *unescaped = unescape_name(*typed);
        if (lies_within(path, *typed) || lies_within(path, unescaped))
            return true;
    }
    return !*repairing->paths;
}

static int add_file(void *context, const struct damaged_file *file)
{
    struct repairing *repairing = context;
    struct plan *plan = repairing->plan;
    const char *path = file->kind == DAMAGE_LEFTOVER ? NULL : file->path;
    if (!is_wanted(repairing, path) && !is_wanted(repairing, file->remains))
        return 0;
    struct plan_item *item = plan_add(plan, damage_name(file->kind), path);
    if (file->remains && g_strcmp0(file->remains, path) != 0 &&
        !plan_displace(plan, file->remains, &item->leftover))
        g_clear_pointer(&item->leftover.path, g_free);
    if (!path) {
        if (!item->leftover.path)
            g_ptr_array_remove_index(plan->items, plan->items->len - 1);
        return 0;
    }
    item->source = plan->history->line->pdata[file->last_good - 1];
    item->good_path = g_strdup(file->good_path);
    item->size = item->bytes = file->good_size;
    if (!plan_displace(plan, path, &item->occupant))
        item->outcome = OUTCOME_LEFT_ALONE;
    else if (S_ISDIR(item->occupant.seen.mode))
        plan_item_fail(item, "a folder has its name; move that away");
    return 0;
}

static int count_deletion(void *context, const struct damaged_file *file)
{
    struct repairing *repairing = context;
    repairing->counted += file->kind == DAMAGE_DELETED && is_wanted(repairing, file->path);
    return 0;
}

static uint64_t count_deletions(struct repairing *repairing, enum deletions deletions)
{
    struct ledger_summary summary;
    repairing->counted = 0;
    (void)ledger_report(repairing->ledger, deletions, count_deletion, repairing, &summary);
    return repairing->counted;
}

static int list_damage(struct repairing *repairing, enum deletions deletions,
                       struct problem *problem)
{
    struct plan *plan = repairing->plan;
    struct ledger_summary summary;
    const int error = ledger_report(repairing->ledger, deletions, add_file, repairing, &summary);
    if (error)
        return problem_set(problem, error, "cannot list the damage: %s", error_text(error));
    plan->good_changes = summary.good_changes;
    plan->other_deletions = summary.other_deletions;
    if (*repairing->paths)
        plan->other_deletions = excess(count_deletions(repairing, DELETIONS_ALL),
                                       count_deletions(repairing, deletions));
    return 0;
}

int plan_repair(struct plan *plan, const struct past_snapshot *since, enum deletions deletions,
                char *const *paths, struct problem *problem)
{
    unsigned first;
    if (!g_ptr_array_find(plan->history->line, since, &first))
        return problem_set(problem, -EINVAL,
                           "what is attached did not grow from that snapshot, as after a rollback "
                           "or with a clone. Choose another, or fetch files from it with --from");
    struct repairing repairing = {.plan = plan, .paths = paths};
    repairing.inspector = inspector_new(&(struct inspector_options){0});
    repairing.ledger = ledger_new((struct examiner){&repairing, examine});
    plan->since = since;
    struct follower *follower = follower_new(plan, repairing.ledger);
    int error = follower_run(follower, first, problem);
    if (error && repairing.cause.text[0])
        problem_set(problem, error, "cannot compare the files: %s", repairing.cause.text);
    if (!error)
        error = list_damage(&repairing, deletions, problem);
    ledger_free(repairing.ledger);
    follower_free(follower);
    inspector_free(repairing.inspector);
    return error;
}
