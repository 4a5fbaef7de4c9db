/* SPDX-License-Identifier: BSD-3-Clause */
/* How two trees differ. Files are matched by identity, and then by path. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_FILE_CHANGES_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_FILE_CHANGES_H

#include "snapshotter/files/trees/scope.h"

/* Where `redoubt restore` keeps what it replaced. Comparing passes over it. */
#define SET_ASIDE_FOLDER ".redoubt-restore"
#define SET_ASIDE_STAGING "staging" /* in that, while it runs */

struct seen_file {
    uint64_t id, size;
    int64_t modified_ns, changed_ns;
    uint32_t generation, mode;
    bool matched, listed;
    char path[];
};

/* Without `old` it was added, and without `new` removed. With both it was modified or renamed. */
struct file_change {
    const struct seen_file *old, *new;
};

struct file_changes {
    GArray *list; /* of file_change, by the old path, or else the new */
    uint64_t unreadable;
};

/* `scope` may be NULL. Clear `changes` also after a failure. */
int changes_find(struct file_tree *old, struct file_tree *new, const struct scope *scope,
                 struct file_changes *changes);
void changes_clear(struct file_changes *changes);
void change_clear(struct file_change *change); /* frees one early, and leaves it in the list */

/* Reading a file is no change. */
bool status_differs(const struct file_status *old, const struct file_status *new);

bool change_is_rename(struct file_change change);
bool change_is_in_place(struct file_change change); /* both sides are one inode */
/* False if it only moved along with its folder. */
bool change_may_rewrite(struct file_change change);

static inline struct file_ref seen_ref(const struct seen_file *file)
{
    return (struct file_ref){.id = file->id, .path = file->path};
}

#endif
