/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/trees/file_walk.h"

#include "common/name.h"
#include "snapshotter/files/trees/file_changes.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

bool tree_error_is_local(int error)
{
    return error == -ENOENT || error == -EUCLEAN || error == -ENOTSUP || error == -EIO ||
           error == -EBADMSG || error == -ENOTDIR || error == -ENAMETOOLONG;
}

static int add_entry(void *entries, const char *name, uint64_t id, bool is_folder)
{
    if (!*name || strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return 0;
    const struct tree_entry entry = {g_strdup(name), id, is_folder};
    g_array_append_val(entries, entry);
    return 0;
}

static void clear_entry(void *entry)
{
    g_free(((struct tree_entry *)entry)->name);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct tree_entry *)a)->name, ((const struct tree_entry *)b)->name);
}

int tree_entries(struct file_tree *tree, struct file_ref folder, GArray **entries)
{
    *entries = g_array_new(false, false, sizeof(struct tree_entry));
    g_array_set_clear_func(*entries, clear_entry);
    const int error = tree->calls->list(tree, folder, add_entry, *entries);
    g_array_sort(*entries, by_name);
    return error;
}

char *path_join(const char *folder, const char *name)
{
    return *folder ? g_strconcat(folder, "/", name, NULL) : g_strdup(name);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_folder(const char *path)
{
    const char *slash = strrchr(path, '/');
    return g_strndup(path, slash ? (size_t)(slash - path) : 0);
}

static bool differs_only_in_case(const char *a, const char *b)
{
    if (!g_utf8_validate(a, -1, NULL) || !g_utf8_validate(b, -1, NULL))
        return false;
    g_autofree char *folded_a = g_utf8_casefold(a, -1);
    g_autofree char *folded_b = g_utf8_casefold(b, -1);
    return strcmp(folded_a, folded_b) == 0;
}

static const struct tree_entry *choose_entry(const struct file_tree *tree, const GArray *entries,
                                             const char *name)
{
    const struct tree_entry *all = (const struct tree_entry *)entries->data, *best = NULL;
    struct name_search search = {.wanted = name};
    for (size_t i = 0; i < entries->len; i++)
        if (strcmp(all[i].name, name) == 0)
            return &all[i];
    for (size_t i = 0; i < entries->len; i++)
        if (name_offer(&search, all[i].name))
            best = &all[i];
    if (name_search_result(&search) == 0)
        return best;
    for (size_t i = 0; tree->ignores_case && i < entries->len; i++)
        if (differs_only_in_case(all[i].name, name))
            return &all[i];
    return NULL;
}

/* What one folder on a path had under the next name. */
struct path_step {
    struct file_status folder; /* zeros unless the step may be used again */
    char *name;                /* NULL if there was none */
    uint64_t id;
};

static void clear_step(void *step)
{
    g_free(((struct path_step *)step)->name);
}

GArray *path_steps_new(void)
{
    GArray *steps = g_array_new(false, true, sizeof(struct path_step));
    g_array_set_clear_func(steps, clear_step);
    return steps;
}

static int find_step(struct file_tree *tree, const char *name, const char *path,
                     const struct file_status *folder, struct path_step *step)
{
    g_autoptr(GArray) entries = NULL;
    const int error =
        tree_entries(tree, (struct file_ref){.id = folder->id, .path = path}, &entries);
    const struct tree_entry *entry = choose_entry(tree, entries, name);
    g_free(step->name);
    step->name = entry ? g_strdup(entry->name) : NULL;
    step->id = entry ? entry->id : 0;
    step->folder = error ? (struct file_status){0} : *folder;
    return entry ? 0 : error;
}

static int step_down(struct file_tree *tree, const char *name, struct path_step *step, char **path,
                     struct file_status *status)
{
    if (!S_ISDIR(status->mode))
        return -ENOENT;
    const bool is_known = !tree->may_be_torn && step->folder.id == status->id &&
                          !status_differs(&step->folder, status);
    const int error = is_known ? 0 : find_step(tree, name, *path, status, step);
    if (!step->name)
        return error ? error : -ENOENT;
    g_autofree char *folder = *path;
    *path = path_join(folder, step->name);
    return tree->calls->stat(tree, (struct file_ref){.id = step->id, .path = *path}, status);
}

int tree_lookup_again(struct file_tree *tree, const char *path, GArray *steps, char **found,
                      struct file_status *status)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    g_array_set_size(steps, g_strv_length(names));
    *found = g_strdup("");
    int error = tree->calls->stat(tree, tree_root(tree), status);
    for (size_t i = 0; !error && names[i]; i++)
        if (*names[i] && strcmp(names[i], ".") != 0)
            error = step_down(tree, names[i], &g_array_index(steps, struct path_step, i), found,
                              status);
    return error;
}

int tree_lookup(struct file_tree *tree, const char *path, char **found, struct file_status *status)
{
    g_autoptr(GArray) steps = path_steps_new();
    return tree_lookup_again(tree, path, steps, found, status);
}

struct walker {
    struct file_tree *tree;
    struct file_walk *walk;
    GHashTable *entered;
};

/* TREE_PATH_MAX bounds the recursion. */
static int walk_folder(struct walker *walker, struct file_ref folder)
{
    g_autoptr(GArray) entries = NULL;
    int error = id_set_add(walker->entered, folder.id) && strlen(folder.path) < TREE_PATH_MAX
                    ? tree_entries(walker->tree, folder, &entries)
                    : -EUCLEAN;
    if (tree_error_is_local(error)) {
        walker->walk->unreadable++;
        error = 0;
    }
    for (size_t i = 0; !error && entries && i < entries->len; i++) {
        const struct tree_entry *entry = &g_array_index(entries, struct tree_entry, i);
        g_autofree char *path = path_join(folder.path, entry->name);
        error = walker->walk->visit(walker->walk->context, folder.id, path, entry);
        if (!error && entry->is_folder)
            error = walk_folder(walker, (struct file_ref){.id = entry->id, .path = path});
    }
    return error;
}

int tree_walk(struct file_tree *tree, struct file_ref folder, struct file_walk *walk)
{
    g_autoptr(GHashTable) entered = walk->entered ? g_hash_table_ref(walk->entered) : id_set_new();
    return walk_folder(&(struct walker){tree, walk, entered}, folder);
}
