/* SPDX-License-Identifier: BSD-3-Clause */
/* What one snapshot holds, and how it differs from another. */
#include "common/heap_text.h"
#include "common/members.h"
#include "snapshotter/files/helper/operations.h"
#include "snapshotter/files/helper/parent.h"
#include "snapshotter/files/helper/view.h"
#include "snapshotter/files/trees/file_changes.h"

#include <sys/stat.h>

const char *type_name(uint32_t mode)
{
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : "special";
}

bool is_on_page(const struct task *task, uint64_t index)
{
    const uint64_t skip = member_number(task->arguments, "skip");
    return index >= skip && (!json_object_get(task->arguments, "limit") ||
                             index - skip < member_number(task->arguments, "limit"));
}

static json_int_t as_number(uint64_t value)
{
    return (json_int_t)MIN(value, INT64_MAX);
}

json_t *describe_status(const struct file_status *status)
{
    return json_pack("{s:s, s:I, s:I, s:i, s:I, s:I}", "type", type_name(status->mode), "size",
                     as_number(status->size), "modified", (json_int_t)status->modified.tv_sec,
                     "mode", status->mode & ALLPERMS, "uid", (json_int_t)status->uid, "gid",
                     (json_int_t)status->gid);
}

struct totals {
    struct file_tree *tree;
    GHashTable *linked; /* files with several names take their space once */
    uint64_t size, allocated, files, unreadable;
};

static int add_to_totals(void *context, uint64_t folder, const char *path,
                         const struct tree_entry *entry)
{
    struct totals *totals = context;
    struct file_status status;
    (void)folder;
    if (entry->is_folder)
        return 0;
    const int error = totals->tree->calls->stat(
        totals->tree, (struct file_ref){.id = entry->id, .path = path}, &status);
    totals->unreadable += error != 0;
    if (error)
        return tree_error_is_local(error) ? 0 : error;
    totals->files++;
    totals->size += status.size;
    if (status.links < 2 || id_set_add(totals->linked, status.id))
        totals->allocated += status.allocated;
    return 0;
}

static int add_stream(void *streams, const char *name, uint64_t size)
{
    json_array_append_new(
        streams, json_pack("{s:o, s:I}", "path", wire_name(name), "size", as_number(size)));
    return 0;
}

static int list_one(const struct task *task, struct file_tree *tree, struct file_ref file,
                    uint64_t *unreadable)
{
    g_autoptr(GHashTable) linked = id_set_new();
    struct totals totals = {.tree = tree, .linked = linked};
    struct file_walk walk = {.visit = add_to_totals, .context = &totals};
    struct file_status status;
    int error = tree->calls->stat(tree, file, &status);
    if (!error && S_ISDIR(status.mode)) {
        if (!member_flag(task->arguments, "no_totals"))
            error = tree_walk(tree, file, &walk);
        status.size = totals.size;
        status.allocated = totals.allocated;
    }
    *unreadable += totals.unreadable + walk.unreadable + tree_error_is_local(error);
    if (error)
        return tree_error_is_local(error) ? 0 : error;

    json_t *item = describe_status(&status), *streams = json_array();
    if (tree->calls->streams)
        tree->calls->streams(tree, file, add_stream, streams);
    json_object_update_new(item, json_pack("{s:o, s:I, s:I, s:o}", "path", wire_name(file.path),
                                           "allocated", as_number(status.allocated), "files",
                                           (json_int_t)(S_ISDIR(status.mode) ? totals.files : 1),
                                           "streams", streams));
    parent_emit(item);
    return 0;
}

static int list_folder(const struct task *task, struct file_tree *tree, struct file_ref folder,
                       uint64_t *unreadable)
{
    g_autoptr(GArray) entries = NULL;
    int error = tree_entries(tree, folder, &entries);
    if (tree_error_is_local(error) && entries->len) {
        ++*unreadable;
        error = 0;
    }
    for (size_t i = 0; !error && i < entries->len; i++) {
        if (!is_on_page(task, i))
            continue;
        const struct tree_entry *entry = &g_array_index(entries, struct tree_entry, i);
        g_autofree char *path = path_join(folder.path, entry->name);
        error = list_one(task, tree, (struct file_ref){.id = entry->id, .path = path}, unreadable);
    }
    return error;
}

int run_list(struct task *task)
{
    AUTO_FREE char *wanted = wire_member(task->arguments, "path");
    g_autofree char *path = NULL;
    struct file_status status;
    struct snapshot_view *view;
    uint64_t unreadable = 0;
    int error = view_open(json_object_get(task->arguments, "snapshot"), NULL, &view, task->problem);
    if (error)
        return error;
    error = tree_lookup(view->tree, wanted, &path, &status);
    if (!error)
        error = (S_ISDIR(status.mode) ? list_folder : list_one)(
            task, view->tree, (struct file_ref){.id = status.id, .path = path}, &unreadable);
    json_object_set_new(task->result, "unreadable", json_integer((json_int_t)unreadable));
    error = view_explain(view, error, wanted, task->problem);
    view_close(view);
    return error;
}

static void emit_change(struct file_change change)
{
    const struct seen_file *latest = change.new ? change.new : change.old;
    g_assert(latest);
    const bool renamed = change_is_rename(change);
    const char *kind = !change.old   ? "added"
                       : !change.new ? "deleted"
                       : renamed     ? "renamed"
                                     : "modified";
    parent_emit(json_pack(
        "{s:s, s:o, s:o, s:s, s:I}", "change", kind, "path", wire_name(latest->path), "old_path",
        wire_name(renamed ? change.old->path : NULL), "type", type_name(latest->mode), "size",
        S_ISDIR(latest->mode) ? 0 : as_number(latest->size)));
}

static int emit_changes(struct task *task, const struct snapshot_view *old,
                        const struct snapshot_view *new)
{
    struct file_changes changes = {0};
    struct scope scope;
    int error = view_scope(old, new, false, &scope);
    if (!error)
        error = changes_find(old->tree, new->tree, &scope, &changes);
    error = view_explain(snapshot_disk_is_gone(&old->disk) ? old : new, error, "", task->problem);
    for (size_t i = 0; !error && changes.list && i < changes.list->len; i++)
        if (is_on_page(task, i))
            emit_change(g_array_index(changes.list, struct file_change, i));
    json_object_set_new(task->result, "unreadable", json_integer((json_int_t)changes.unreadable));
    changes_clear(&changes);
    scope_clear(&scope);
    return error;
}

int run_changes(struct task *task)
{
    struct snapshot_view *old, *new = NULL;
    int error = view_open(json_object_get(task->arguments, "old"), NULL, &old, task->problem);
    if (!error)
        error = view_open(json_object_get(task->arguments, "new"), old, &new, task->problem);
    if (!error)
        error = emit_changes(task, old, new);
    view_close(new);
    view_close(old);
    return error;
}
