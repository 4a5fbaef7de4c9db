/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/quiet.h"

#include "snapshotter/files/trees/file_changes.h"

struct narrowing {
    GHashTable *known;
    struct file_tree *old, *new;
    GArray *found;
    GHashTable *entered;
};

struct quiet quiet_new(void)
{
    return (struct quiet){id_set_new(), g_array_new(false, false, sizeof(uint64_t))};
}

void quiet_clear(struct quiet *quiet)
{
    g_hash_table_unref(quiet->ids);
    g_array_unref(quiet->added);
}

static bool has_same_status(const struct narrowing *narrowing, struct file_ref file)
{
    struct file_status before, after;
    return narrowing->old->calls->stat(narrowing->old, file, &before) == 0 &&
           narrowing->new->calls->stat(narrowing->new, file, &after) == 0 &&
           before.id == file.id &&after.id == file.id && !status_differs(&before, &after);
}

static bool holds_only_quiet(struct narrowing *narrowing, struct file_ref folder);

static bool is_quiet(struct narrowing *narrowing, const char *folder,
                     const struct tree_entry *entry)
{
    if (id_set_has(narrowing->known, entry->id))
        return true;
    g_autofree char *path = path_join(folder, entry->name);
    const struct file_ref file = {.id = entry->id, .path = path};
    const unsigned before = narrowing->found->len;
    if (strcmp(path, SET_ASIDE_FOLDER) == 0 ||
        (entry->is_folder && !holds_only_quiet(narrowing, file)) ||
        !has_same_status(narrowing, file))
        return false;
    g_array_set_size(narrowing->found, before);
    g_array_append_val(narrowing->found, entry->id);
    return true;
}

/* An entry that has come or gone shows in the folder's own status. TREE_PATH_MAX bounds this. */
static bool holds_only_quiet(struct narrowing *narrowing, struct file_ref folder)
{
    g_autoptr(GArray) entries = NULL;
    if (!id_set_add(narrowing->entered, folder.id) || strlen(folder.path) >= TREE_PATH_MAX ||
        tree_entries(narrowing->new, folder, &entries) != 0)
        return false;
    bool all = true;
    for (size_t i = 0; i < entries->len; i++)
        all &= is_quiet(narrowing, folder.path, &g_array_index(entries, struct tree_entry, i));
    return all;
}

void quiet_narrow(struct quiet *quiet, struct file_tree *old, struct file_tree *new)
{
    g_autoptr(GArray) found = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GHashTable) entered = id_set_new();
    (void)holds_only_quiet(&(struct narrowing){quiet->ids, old, new, found, entered},
                           tree_root(new));
    for (size_t i = 0; i < found->len; i++)
        if (id_set_add(quiet->ids, g_array_index(found, uint64_t, i)))
            g_array_append_val(quiet->added, g_array_index(found, uint64_t, i));
}

void quiet_widen(struct quiet *quiet, unsigned length)
{
    for (size_t i = length; i < quiet->added->len; i++)
        id_set_remove(quiet->ids, g_array_index(quiet->added, uint64_t, i));
    g_array_set_size(quiet->added, length);
}
