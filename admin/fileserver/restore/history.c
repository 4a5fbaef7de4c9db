/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/history.h"

#include "admin/fileserver/attach/snapshot_mount.h"
#include "admin/fileserver/restore/mounted_tree.h"
#include "common/escape.h"
#include "common/name.h"

#include <errno.h>

#define STATE_KIND "restore"
#define ASIDE_KIND "aside"
#define LISTED_MAX 20000 /* twice what nbdkit can list */
#define NAME_BYTES_MAX 512

struct export_listing {
    struct history *history;
    bool has_head;
};

static int note_export(void *context, const char *name, const char *description)
{
    struct export_listing *listing = context;
    struct history *history = listing->history;
    const struct export_identity identity = export_identity_parse(description);
    if (strcmp(identity.volume, history->volume.volume) != 0)
        return 0;
    if (export_identity_equal(&identity, &history->volume)) {
        listing->has_head = true;
        history->alarm = identity.has_alarm;
        history->refuses_writes = identity.refuses_writes;
    }
    if (strcmp(identity.kind, "snapshot") != 0 || !strchr(name, '@') ||
        strlen(name) > NAME_BYTES_MAX || history->snapshots->len == LISTED_MAX)
        return 0;
    struct past_snapshot *snapshot = g_new(struct past_snapshot, 1);
    *snapshot = (struct past_snapshot){.export_name = g_strdup(name), .identity = identity};
    snapshot->name = strchr(snapshot->export_name, '@') + 1;
    g_ptr_array_add(history->snapshots, snapshot);
    if (identity.line && strcmp(history->volume.kind, "volume") == 0)
        g_ptr_array_add(history->line, snapshot);
    return 0;
}

static void free_snapshot(void *snapshot)
{
    g_free(((struct past_snapshot *)snapshot)->export_name);
    g_free(snapshot);
}

static int along_line(const void *left, const void *right)
{
    const struct past_snapshot *const *a = left, *const *b = right;
    return ((*a)->identity.line > (*b)->identity.line) -
           ((*a)->identity.line < (*b)->identity.line);
}

static int list_snapshots(struct history *history, struct problem *problem)
{
    struct export_listing listing = {.history = history};
    struct problem cause;
    const int error =
        export_list(history->uri, (nbd_list_callback){note_export, &listing, NULL}, &cause);
    if (error)
        return problem_set(problem, error,
                           "cannot list the snapshots: %s. Is `redoubt serve` running?",
                           cause.text);
    if (!listing.has_head)
        return problem_set(problem, -ESTALE,
                           "the server no longer offers what is attached, as after a rollback. "
                           "Detach it and attach it again");
    g_ptr_array_sort(history->line, along_line);
    return 0;
}

static int open_as(const char *kind, unsigned mode, const struct attachment *attachment,
                   struct history *history, struct problem *problem)
{
    *history = (struct history){.uri = attachment_uri(attachment),
                                .partition = device_partition(&attachment->state),
                                .volume = attachment_identity(attachment),
                                .snapshots = g_ptr_array_new_with_free_func(free_snapshot),
                                .line = g_ptr_array_new()};
    const int error = state_open(kind, attachment->mountpoint, mode, &history->state, problem);
    if (error == -EWOULDBLOCK)
        return problem_set(problem, error, "another restore of %s is running; wait for it to end",
                           attachment->mountpoint);
    if (error)
        return error;
    snapshot_unmount_all(history->state.directory);
    if (!history->volume.volume[0])
        return problem_set(problem, -ENOTSUP,
                           "%s is no volume of Redoubt's, so it has no snapshots",
                           attachment->mountpoint);
    return list_snapshots(history, problem);
}

int history_open(const struct attachment *attachment, struct history *history,
                 struct problem *problem)
{
    return open_as(STATE_KIND, STATE_NO_WAIT, attachment, history, problem);
}

int history_open_aside(const struct attachment *attachment, struct history *history,
                       struct problem *problem)
{
    return open_as(ASIDE_KIND, 0, attachment, history, problem);
}

static char *mountpoint_of(const struct history *history, const struct past_snapshot *snapshot)
{
    return text_format("%s/@%s", history->state.directory, snapshot->identity.id);
}

void history_unmount(const struct history *history, struct history_mount mount)
{
    if (!mount.snapshot)
        return;
    AUTO_FREE char *mountpoint = mountpoint_of(history, mount.snapshot);
    if (mount.tree)
        mount.tree->calls->close(mount.tree);
    snapshot_unmount(mountpoint);
}

void history_close(struct history *history)
{
    for (size_t i = 0; i < HISTORY_TREES; i++)
        history_unmount(history, history->mounts[i]);
    if (history->state.fd >= 0) {
        snapshot_unmount_all(history->state.directory);
        state_remove(&history->state);
    }
    state_close(&history->state);
    g_ptr_array_unref(history->line);
    g_ptr_array_unref(history->snapshots);
    text_free(&history->uri);
}

static void clear_kind(const char *kind, const char *mountpoint)
{
    struct run_state state;
    if (state_open(kind, mountpoint, STATE_EXISTING | STATE_NO_WAIT, &state, NULL) == 0) {
        snapshot_unmount_all(state.directory);
        state_remove(&state);
    }
    state_close(&state);
}

void history_clear(const char *mountpoint)
{
    clear_kind(STATE_KIND, mountpoint);
    clear_kind(ASIDE_KIND, mountpoint);
}

int history_find(const struct history *history, const char *name,
                 const struct past_snapshot **found, struct problem *problem)
{
    struct name_search search = {.wanted = name};
    for (size_t i = 0; i < history->snapshots->len; i++) {
        const struct past_snapshot *snapshot = history->snapshots->pdata[i];
        if (name_offer(&search, snapshot->name))
            *found = snapshot;
    }
    if (name_search_result(&search) == 0)
        return 0;
    AUTO_FREE char *shown = escape_name(name);
    return problem_set(problem, -ENOENT,
                       "there is no snapshot named '%s'; `redoubt snapshot list` on the storage "
                       "host shows them",
                       shown);
}

struct export_search {
    const struct export_identity *wanted;
    bool found;
};

static int look_for(void *context, const char *name, const char *description)
{
    struct export_search *search = context;
    const struct export_identity identity = export_identity_parse(description);
    (void)name;
    search->found |= export_identity_equal(&identity, search->wanted);
    return 0;
}

bool history_has_lost(const struct history *history, const struct past_snapshot *snapshot)
{
    struct export_search search = {.wanted = &snapshot->identity};
    return export_list(history->uri, (nbd_list_callback){look_for, &search, NULL}, NULL) == 0 &&
           !search.found;
}

int history_mount(const struct history *history, struct history_mount *made,
                  struct problem *problem)
{
    AUTO_FREE char *mountpoint = mountpoint_of(history, made->snapshot);
    AUTO_FREE char *shown = escape_name(made->snapshot->name);
    struct problem cause;
    int error = snapshot_mount(history->uri, history->partition, made->snapshot->export_name,
                               mountpoint, &cause);
    if (!error && (error = mounted_tree_open(mountpoint, &made->tree))) {
        problem_set(&cause, error, "%s", error_text(error));
        history_unmount(history, *made);
    }
    if (error)
        problem_set(problem, error, "cannot mount the snapshot %s: %s", shown,
                    error == -EMEDIUMTYPE ? "it holds no filesystem" : cause.text);
    return error;
}

int history_tree(struct history *history, const struct past_snapshot *snapshot,
                 struct file_tree **tree, struct problem *problem)
{
    size_t place = 0;
    while (place < HISTORY_TREES - 1 && history->mounts[place].snapshot != snapshot)
        place++;
    struct history_mount wanted = history->mounts[place];
    if (wanted.snapshot != snapshot) {
        wanted = (struct history_mount){.snapshot = snapshot};
        const int error = history_mount(history, &wanted, problem);
        if (error)
            return error;
        history_unmount(history, history->mounts[place]);
    }
    memmove(history->mounts + 1, history->mounts, place * sizeof wanted);
    history->mounts[0] = wanted;
    *tree = wanted.tree;
    return 0;
}
