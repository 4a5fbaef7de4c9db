/* SPDX-License-Identifier: BSD-3-Clause */
/* The bytes of one file, or a folder as a tar. */
#include "common/heap_text.h"
#include "common/members.h"
#include "snapshotter/files/helper/operations.h"
#include "snapshotter/files/helper/parent.h"
#include "snapshotter/files/helper/tar.h"
#include "snapshotter/files/helper/view.h"

#include <errno.h>
#include <sys/stat.h>

static int copy_out(struct file_tree *tree, struct file_ref file, uint64_t size)
{
    static uint8_t buffer[EXCHANGE_BYTES];
    struct byte_range data = {0};
    for (uint64_t at = 0; at < size;) {
        const int error =
            at < data.offset + data.length ? 0 : tree->calls->next_data(tree, file, at, &data);
        const uint64_t start = data.length ? CLAMP(data.offset, at, size) : size;
        const size_t length = MIN(MIN(data.offset + data.length, size) - start, EXCHANGE_BYTES);
        const ssize_t got =
            error || start > at ? error : tree->calls->read(tree, file, buffer, length, at);
        if (got < 0 || (got == 0 && start == at))
            return got ? (int)got : -EUCLEAN;
        parent_output(buffer, (size_t)got, start - at);
        at = start + (uint64_t)got;
    }
    return 0;
}

struct packing {
    struct tar *tar;
    struct file_tree *tree;
    size_t cut; /* of each path, so that the tar holds the folder under its own name */
};

static int pack_entry(void *context, uint64_t folder, const char *path,
                      const struct tree_entry *entry)
{
    const struct packing *packing = context;
    (void)folder;
    return tar_add(packing->tar, packing->tree, (struct file_ref){.id = entry->id, .path = path},
                   path + packing->cut);
}

static int pack(struct task *task, struct file_tree *tree, struct file_ref top, bool is_folder)
{
    struct packing packing = {tar_begin(), tree, (size_t)(path_name(top.path) - top.path)};
    struct file_walk walk = {.visit = pack_entry, .context = &packing};
    int error = *top.path ? tar_add(packing.tar, tree, top, path_name(top.path)) : 0;
    if (!error && is_folder)
        error = tree_walk(tree, top, &walk);
    tar_end(packing.tar, !error);
    json_object_set_new(task->result, "unreadable", json_integer((json_int_t)walk.unreadable));
    return error;
}

struct stream_search {
    const char *name;
    uint64_t size;
};

static int match_stream(void *context, const char *name, uint64_t size)
{
    struct stream_search *search = context;
    search->size = size;
    return strcmp(name, search->name) == 0;
}

/* Samba keeps a stream in an extended attribute, with a NUL after it. */
static int output_samba_stream(void *wanted, const char *name, const void *value, size_t length)
{
    if (strcmp(name, wanted) != 0)
        return 0;
    if (length > 1)
        parent_output(value, length - 1, 0);
    return 1;
}

static int get_samba_stream(struct file_tree *tree, struct file_ref file, const char *stream)
{
    g_autofree char *name = g_strconcat("user.DosStream.", stream, ":$DATA", NULL);
    const int found = tree->calls->attributes(tree, file, output_samba_stream, name);
    return found == 1 ? 0 : found ? found : -ENOENT;
}

/* FILE:STREAM, as Windows writes it. */
static int get_stream(struct file_tree *tree, const char *wanted)
{
    const char *colon = strrchr(path_name(wanted), ':');
    if (!colon)
        return -ENOENT;
    g_autofree char *owner = g_strndup(wanted, (size_t)(colon - wanted));
    g_autofree char *path = NULL;
    struct stream_search search = {.name = colon + 1};
    struct file_status status;
    int found = tree_lookup(tree, owner, &path, &status);
    if (!found && !tree->calls->streams)
        return get_samba_stream(tree, (struct file_ref){.id = status.id, .path = path}, colon + 1);
    if (!found)
        found = tree->calls->streams(tree, (struct file_ref){.id = status.id, .path = path},
                                     match_stream, &search);
    if (found != 1)
        return found ? found : -ENOENT;
    return copy_out(tree, (struct file_ref){status.id, path, search.name}, search.size);
}

static int get(struct task *task, struct file_tree *tree, const char *wanted)
{
    g_autofree char *path = NULL;
    struct file_status status;
    const int error = tree_lookup(tree, wanted, &path, &status);
    if (error)
        return error == -ENOENT ? get_stream(tree, wanted) : error;

    const struct file_ref file = {.id = status.id, .path = path};
    if (S_ISDIR(status.mode) || member_flag(task->arguments, "tar"))
        return pack(task, tree, file, S_ISDIR(status.mode));
    return S_ISREG(status.mode) ? copy_out(tree, file, MIN(status.size, INT64_MAX)) : -ELOOP;
}

int run_get(struct task *task)
{
    AUTO_FREE char *wanted = wire_member(task->arguments, "path");
    struct snapshot_view *view;
    int error = view_open(json_object_get(task->arguments, "snapshot"), NULL, &view, task->problem);
    if (error)
        return error;
    error = get(task, view->tree, wanted);
    error = error == -ELOOP
                ? problem_set(task->problem, error,
                              "'%s' is a link or a special file, which only --tar can give",
                              member_text(task->arguments, "path"))
                : view_explain(view, error, wanted, task->problem);
    view_close(view);
    return error;
}
