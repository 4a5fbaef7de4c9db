/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells what `redoubt restore` took off the share from what somebody else deleted meanwhile. */
#include "snapshotter/files/trees/ledger_state.h"

#include <sys/stat.h>

/* All zeros unless it is there and root's alone, since anyone may make a folder of that name. */
static struct file_status status_of_own(struct file_tree *tree, const char *path)
{
    g_autofree char *found = NULL;
    struct file_status status;
    const bool own = tree_lookup(tree, path, &found, &status) == 0 && status.uid == 0 &&
                     (status.mode & (S_IFMT | ACCESSPERMS)) == (S_IFDIR | S_IRWXU);
    return own ? status : (struct file_status){0};
}

static bool own_folder_changed(const struct ledger *ledger, const char *path)
{
    const struct file_status before = status_of_own(ledger->before.tree, path);
    const struct file_status after = status_of_own(ledger->now.tree, path);
    return after.mode && status_differs(&before, &after);
}

struct aside_search {
    struct file_tree *tree;
    GHashTable *losses;  /* this step's deletions, by path */
    GHashTable *folders; /* above those */
    GHashTable *entered;
};

static void add_folders_above(GHashTable *folders, const char *path)
{
    char *folder = path_folder(path);
    while (g_hash_table_add(folders, folder) && *folder)
        folder = path_folder(folder);
}

/* `folder` is where a run keeps what it took from `home`. TREE_PATH_MAX bounds the recursion. */
static void search_run(struct aside_search *search, struct file_ref folder, const char *home)
{
    g_autoptr(GArray) entries = NULL;
    if (!id_set_add(search->entered, folder.id) || tree_entries(search->tree, folder, &entries))
        return;
    for (size_t i = 0; i < entries->len; i++) {
        const struct tree_entry *entry = &g_array_index(entries, struct tree_entry, i);
        g_autofree char *path = path_join(home, entry->name);
        struct loss *loss = g_hash_table_lookup(search->losses, path);
        if (loss && loss->good_id == entry->id)
            loss->by_restore = true;
        if (entry->is_folder && g_hash_table_contains(search->folders, path)) {
            g_autofree char *kept = path_join(folder.path, entry->name);
            search_run(search, (struct file_ref){.id = entry->id, .path = kept}, path);
        }
    }
}

static void search_runs(struct aside_search *search, uint64_t top)
{
    g_autoptr(GArray) runs = NULL;
    if (tree_entries(search->tree, (struct file_ref){.id = top, .path = SET_ASIDE_FOLDER}, &runs))
        return;
    for (size_t i = 0; i < runs->len; i++) {
        const struct tree_entry *run = &g_array_index(runs, struct tree_entry, i);
        g_autofree char *path = path_join(SET_ASIDE_FOLDER, run->name);
        if (run->is_folder)
            search_run(search, (struct file_ref){.id = run->id, .path = path}, "");
    }
}

/* What it deletes outright, when it is short of space. */
static bool was_filler(const struct loss *loss)
{
    return loss->added &&
           (loss->good.kind == CONDITION_NOISE || loss->good.kind == CONDITION_ZEROED);
}

void ledger_excuse_restore(struct ledger *ledger, size_t first)
{
    ledger->restoring = false;
    if (first == ledger->losses->len)
        return;
    const struct file_status top = status_of_own(ledger->now.tree, SET_ASIDE_FOLDER);
    if (!top.mode)
        return;
    ledger->restoring = own_folder_changed(ledger, SET_ASIDE_FOLDER) ||
                        own_folder_changed(ledger, SET_ASIDE_FOLDER "/" SET_ASIDE_STAGING);

    g_autoptr(GHashTable) losses = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) entered = id_set_new();
    for (size_t i = first; i < ledger->losses->len; i++) {
        struct loss *loss = loss_at(ledger->losses, i);
        if (loss->kind != DAMAGE_DELETED)
            continue;
        loss->by_restore = ledger->restoring && was_filler(loss);
        g_hash_table_insert(losses, loss->path, loss);
        add_folders_above(folders, loss->path);
    }
    if (g_hash_table_size(losses))
        search_runs(&(struct aside_search){ledger->now.tree, losses, folders, entered}, top.id);
}
