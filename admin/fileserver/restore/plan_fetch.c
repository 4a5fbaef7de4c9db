/* SPDX-License-Identifier: BSD-3-Clause */
/* Plans to fetch what the admin names, from a snapshot or from what a restore set aside. */
#include "admin/fileserver/restore/copy.h"
#include "admin/fileserver/restore/mounted_tree.h"
#include "admin/fileserver/restore/plan.h"
#include "admin/fileserver/restore/set_aside.h"
#include "common/bytes.h"
#include "common/escape.h"
#include "snapshotter/files/trees/file_changes.h"

#include <errno.h>
#include <sys/stat.h>

struct fetching {
    struct plan *plan;
    const struct past_snapshot *from;
    struct file_tree *tree;
    GHashTable *visited; /* paths, since one that was named may lie within another */
};

/* A folder that is there stays as it is. */
static bool is_there(struct fetching *fetching, const char *path, int original,
                     const struct file_status *good)
{
    struct file_status now;
    AUTO_CLOSE const int live = mounted_find(fetching->plan->live, path);
    if (live < 0 || inode_status(live, &now))
        return false;
    if (S_ISDIR(good->mode))
        return S_ISDIR(now.mode);
    return (now.id == good->id && !status_differs(good, &now)) || copy_matches(original, live);
}

static int consider(struct fetching *fetching, const char *path)
{
    if (set_aside_holds(path) || !g_hash_table_add(fetching->visited, g_strdup(path)))
        return 0;
    struct file_status good = {0};
    AUTO_CLOSE const int original = mounted_find(fetching->tree, path);
    const int error = original < 0 ? original : inode_status(original, &good);
    if (!error && is_there(fetching, path, original, &good))
        return 0;
    struct plan_item *item = plan_add(fetching->plan, "missing", path);
    item->source = fetching->from;
    item->good_path = g_strdup(path);
    item->size = S_ISDIR(good.mode) ? 0 : good.size;
    item->bytes = min_u64(item->size, good.allocated);
    if (!plan_displace(fetching->plan, path, &item->occupant))
        item->outcome = OUTCOME_LEFT_ALONE;
    if (item->occupant.path)
        item->kind = "changed";
    if (error)
        plan_item_fail(item, error_text(error));
    else if (S_ISDIR(item->occupant.seen.mode))
        plan_item_fail(item, "a folder has its name; move that away");
    return interrupted() ? -EINTR : 0;
}

static int visit(void *fetching, uint64_t folder, const char *path, const struct tree_entry *entry)
{
    (void)folder, (void)entry;
    return consider(fetching, path);
}

/* As a plan shows it, or else as typed: a file may be named as another is shown. */
static int find(struct file_tree *tree, const char *path, char **found, struct file_status *status)
{
    AUTO_FREE char *unescaped = unescape_name(path);
    const int error = tree_lookup(tree, unescaped, found, status);
    if (error != -ENOENT)
        return error;
    g_free(*found);
    return tree_lookup(tree, path, found, status);
}

static int fetch_path(struct fetching *fetching, const char *path, struct problem *problem)
{
    g_autofree char *found = NULL;
    AUTO_FREE char *shown = escape_name(path);
    struct file_status status;
    struct file_walk walk = {.visit = visit, .context = fetching};
    int error = find(fetching->tree, path, &found, &status);
    if (error == -ENOENT)
        return problem_set(problem, error,
                           "%s holds no '%s'. Paths start at the root of the filesystem",
                           fetching->from ? "that snapshot" : "what that restore set aside", shown);
    if (!error)
        error = consider(fetching, found);
    if (!error && S_ISDIR(status.mode))
        error = tree_walk(fetching->tree, (struct file_ref){.id = status.id, .path = found}, &walk);
    fetching->plan->unreadable += walk.unreadable;
    return error ? problem_set(problem, error, "cannot read '%s': %s", shown, error_text(error))
                 : 0;
}

static int fetch(struct plan *plan, const struct past_snapshot *from, struct file_tree *tree,
                 char *const *paths, struct problem *problem)
{
    g_autoptr(GHashTable) visited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct fetching fetching = {plan, from, tree, visited};
    plan_begin_looking(plan);
    int error = *paths ? 0 : fetch_path(&fetching, "", problem);
    for (; *paths && !error; paths++)
        error = fetch_path(&fetching, *paths, problem);
    return error;
}

int plan_fetch(struct plan *plan, const struct past_snapshot *from, char *const *paths,
               struct problem *problem)
{
    struct file_tree *tree;
    const int error = history_tree(plan->history, from, &tree, problem);
    return error ? error : fetch(plan, from, tree, paths, problem);
}

int plan_undo(struct plan *plan, const char *run, char *const *paths, struct problem *problem)
{
    AUTO_CLOSE const int folder = set_aside_find_run(mounted_root(plan->live), run);
    const int error =
        folder < 0 ? folder : mounted_tree_open(inode_path(folder).text, &plan->undone);
    AUTO_FREE char *shown = escape_name(run);
    if (error)
        return problem_set(problem, error,
                           "nothing is set aside as '%s'; give the name of a folder in %s", shown,
                           SET_ASIDE_FOLDER);
    return fetch(plan, NULL, plan->undone, paths, problem);
}
