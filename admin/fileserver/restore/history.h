/* SPDX-License-Identifier: BSD-3-Clause */
/* The snapshots of an attached volume, as its server lists them, mounted a few at a time. */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_HISTORY_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_HISTORY_H

#include "admin/fileserver/attach/attachment.h"
#include "snapshotter/files/trees/ledger.h"

#include <glib.h>

struct past_snapshot {
    char *export_name;
    const char *name;
    struct export_identity identity;
};

#define HISTORY_TREES 2

struct history {
    struct run_state state;
    char *uri;
    unsigned partition;
    struct export_identity volume;
    bool alarm, refuses_writes;
    GPtrArray *snapshots;
    GPtrArray *line; /* those that the attached filesystem grew from, oldest first */
    struct history_mount {
        const struct past_snapshot *snapshot;
        struct file_tree *tree;
    } mounts[HISTORY_TREES]; /* the latest first */
};

/* Only one can be open for an attachment. Close it also after a failure. */
int history_open(const struct attachment *attachment, struct history *history,
                 struct problem *problem);
/* For a reader that must not keep a restore from running. It waits for another of its kind. */
int history_open_aside(const struct attachment *attachment, struct history *history,
                       struct problem *problem);
void history_close(struct history *history);

/* Unmounts what a restore that was killed has left mounted. */
void history_clear(const char *mountpoint);

int history_find(const struct history *history, const char *name,
                 const struct past_snapshot **found, struct problem *problem);

/* Asks the server again. True only if it answers, and lacks the snapshot. */
bool history_has_lost(const struct history *history, const struct past_snapshot *snapshot);

/* Sets `tree`, for a caller that keeps it as long as it likes. Not beside history_tree. */
int history_mount(const struct history *history, struct history_mount *made,
                  struct problem *problem);
void history_unmount(const struct history *history, struct history_mount mount);

/* The tree is a mounted one, and lasts until HISTORY_TREES others have been asked for. */
int history_tree(struct history *history, const struct past_snapshot *snapshot,
                 struct file_tree **tree, struct problem *problem);

#endif
