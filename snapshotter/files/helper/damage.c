/* SPDX-License-Identifier: BSD-3-Clause */
/* The ledger, kept over the snapshots that the parent names one by one. */
#include "common/hex.h"
#include "common/members.h"
#include "snapshotter/files/helper/operations.h"
#include "snapshotter/files/helper/parent.h"
#include "snapshotter/files/helper/tar.h"
#include "snapshotter/files/helper/view.h"
#include "snapshotter/files/trees/suspicion.h"

#include <errno.h>

#define VIEWS (LEDGER_TREES_KEPT + 1)

static struct ledger *ledger;
static struct snapshot_view *views[VIEWS]; /* the latest first */

static void forget_all(void)
{
    ledger_free(g_steal_pointer(&ledger));
    for (size_t i = 0; i < VIEWS; i++)
        view_close(g_steal_pointer(&views[i]));
}

static int advance(const json_t *arguments)
{
    const struct snapshot_view *view = views[0];
    struct scope scope = {0};
    int error =
        views[1] ? view_scope(views[1], view, member_number(arguments, "effort") != 0, &scope) : 0;
    if (!views[1] && member_flag(arguments, "prepare"))
        error = scope_prepare(view->tree, parent_hints());
    if (!error)
        error = ledger_advance(ledger,
                               &(struct ledger_step){view->tree, view->generation, view->time_ms,
                                                     &scope, member_number(arguments, "effort"),
                                                     member_flag(arguments, "coarse")});
    scope_clear(&scope);
    return error;
}

/* A snapshot that cannot be opened leaves the ledger as it was. */
int run_step(struct task *task)
{
    struct snapshot_view *view;
    if (member_flag(task->arguments, "first"))
        forget_all();
    int error =
        view_open(json_object_get(task->arguments, "snapshot"), views[0], &view, task->problem);
    if (error)
        return error;
    if (!ledger)
        ledger = ledger_new((struct examiner){.examine = examine_in_tree});
    view_close(views[VIEWS - 1]);
    for (size_t i = VIEWS - 1; i > 0; i--)
        views[i] = views[i - 1];
    views[0] = view;

    error = advance(task->arguments);
    if (error || snapshot_disk_is_gone(&view->disk) ||
        (views[1] && snapshot_disk_is_gone(&views[1]->disk))) {
        forget_all();
        return problem_set(task->problem, -ECANCELED,
                           "a snapshot was deleted while it was read; try again");
    }
    return json_object_update_new(
        task->result, json_pack("{s:b, s:I, s:I, s:I, s:I}", "first", !views[1], "population",
                                (json_int_t)MIN(view->tree->population, INT64_MAX), "written_bytes",
                                (json_int_t)view->written_bytes, "explained_bytes",
                                (json_int_t)MIN(ledger_explained_bytes(ledger), INT64_MAX / 8),
                                "unreadable", (json_int_t)ledger_unreadable(ledger)));
}

static int need_ledger(struct task *task)
{
    return ledger ? 0 : problem_set(task->problem, -ECANCELED, "no snapshot could be read");
}

int run_weigh(struct task *task)
{
    struct suspicion suspicion;
    if (need_ledger(task))
        return -ECANCELED;
    if (member_flag(task->arguments, "forget"))
        ledger_forget_old(ledger);
    ledger_weigh(ledger, member_number(task->arguments, "deletions"),
                 member_flag(task->arguments, "at_rest"), &suspicion);
    return json_object_set_new(task->result, "suspicion", hex_string(&suspicion, sizeof suspicion));
}

static int emit_damaged(void *files, const struct damaged_file *file)
{
    if (files && file->kind != DAMAGE_LEFTOVER)
        g_array_append_vals(files, file, 1);
    parent_emit(json_pack("{s:i, s:o, s:I, s:o, s:I, s:I, s:o}", "kind", file->kind, "path",
                          wire_name(file->path), "last_good", (json_int_t)file->last_good,
                          "good_path", wire_name(file->good_path), "size",
                          (json_int_t)MIN(file->good_size, INT64_MAX), "first_bad",
                          (json_int_t)file->first_bad, "remains", wire_name(file->remains)));
    return 0;
}

static int pack_from(struct task *task, struct tar *tar, const json_t *snapshot,
                     const GArray *files)
{
    struct snapshot_view *view = NULL;
    int error = 0;
    for (size_t i = 0; !error && i < files->len; i++) {
        const struct damaged_file *file = &g_array_index(files, struct damaged_file, i);
        if (file->last_good != member_number(snapshot, "generation"))
            continue;
        if (!view && (error = view_open(snapshot, NULL, &view, task->problem)) != 0)
            break;
        error =
            tar_add(tar, view->tree,
                    (struct file_ref){.id = file->good_id, .path = file->good_path}, file->path);
        error = view_explain(view, error, file->good_path, task->problem);
    }
    view_close(view);
    return error;
}

static int pack_good_versions(struct task *task, const json_t *snapshots, const GArray *files)
{
    struct tar *tar = tar_begin();
    int error = 0;
    for (size_t i = 0; !error && i < json_array_size(snapshots); i++)
        error = pack_from(task, tar, json_array_get(snapshots, i), files);
    tar_end(tar, !error);
    return error;
}

int run_report(struct task *task)
{
    const json_t *snapshots = json_object_get(task->arguments, "snapshots");
    g_autoptr(GArray) files = g_array_new(false, false, sizeof(struct damaged_file));
    struct ledger_summary summary;
    if (need_ledger(task))
        return -ECANCELED;
    ledger_report(ledger, member_number(task->arguments, "deletions"), emit_damaged,
                  snapshots ? files : NULL, &summary);
    json_object_update_new(task->result,
                           json_pack("{s:I, s:I, s:I, s:I}", "damaged", (json_int_t)summary.damaged,
                                     "other_deletions", (json_int_t)summary.other_deletions,
                                     "good_changes", (json_int_t)summary.good_changes, "unreadable",
                                     (json_int_t)summary.unreadable));
    return snapshots ? pack_good_versions(task, snapshots, files) : 0;
}
