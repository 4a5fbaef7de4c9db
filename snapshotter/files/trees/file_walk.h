/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding and visiting files, within bounds however corrupt the tree is. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_FILE_WALK_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_FILE_WALK_H

#include "snapshotter/files/trees/file_tree.h"

#include <glib.h>

#define TREE_PATH_MAX 4095

struct tree_entry {
    char *name;
    uint64_t id;
    bool is_folder;
};

static inline struct file_ref tree_root(const struct file_tree *tree)
{
    return (struct file_ref){.id = tree->root, .path = ""};
}

/* Whether an error concerns one file or folder, so that the rest of the tree can still be read. */
bool tree_error_is_local(int error);

/* An array of tree_entry, to be unreferenced: sorted, and without names that no file can have. */
int tree_entries(struct file_tree *tree, struct file_ref folder, GArray **entries);

char *path_join(const char *folder, const char *name); /* for g_free, as is the next */
char *path_folder(const char *path);
const char *path_name(const char *path);

/*
 * Follows no symbolic link. Accents match in either spelling, and on NTFS letters in either case.
 * `found` gets the path as the tree spells it, for g_free.
 */
int tree_lookup(struct file_tree *tree, const char *path, char **found, struct file_status *status);

/* For one path in one snapshot after another: reads only the folders that have changed. */
GArray *path_steps_new(void);
int tree_lookup_again(struct file_tree *tree, const char *path, GArray *steps, char **found,
                      struct file_status *status);

struct file_walk {
    /* Before what a folder holds. Returns as a visitor does. */
    int (*visit)(void *context, uint64_t folder, const char *path, const struct tree_entry *entry);
    void *context;
    uint64_t unreadable; /* counts folders that are corrupt, loop or lie too deep */
    GHashTable *entered; /* a set of ids, for walks that must not overlap; may be NULL */
};

/* Visits all below `folder`. */
int tree_walk(struct file_tree *tree, struct file_ref folder, struct file_walk *walk);

/* Sets of ids. */
static inline GHashTable *id_set_new(void)
{
    return g_hash_table_new(NULL, NULL);
}

/* False if it was there. */
static inline bool id_set_add(GHashTable *set, uint64_t id)
{
    return g_hash_table_add(set, GSIZE_TO_POINTER(id)); /* NOLINT(performance-no-int-to-ptr) */
}

static inline void id_set_remove(GHashTable *set, uint64_t id)
{
    g_hash_table_remove(set, GSIZE_TO_POINTER(id)); /* NOLINT(performance-no-int-to-ptr) */
}

static inline bool id_set_has(GHashTable *set, uint64_t id)
{
    return g_hash_table_contains(set, GSIZE_TO_POINTER(id)); /* NOLINT(performance-no-int-to-ptr) */
}

#endif
