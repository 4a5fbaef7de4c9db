/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/trees/scope.h"

#include "snapshotter/files/trees/file_changes.h"

#include <errno.h>
#include <sys/stat.h>

/* With more, comparing everything takes less memory and little more time. */
#define CHANGED_MAX 500000

struct scope_search {
    struct file_tree *old, *new;
    struct hint *hints;
    GHashTable *ids;
    GArray *folders;    /* in `ids`, and yet to be climbed from */
    GHashTable *sought; /* changed files, each with how many of its names are yet to be found */
    GHashTable *listed;
    uint64_t listing;
};

static int add_folder(void *context, uint64_t id)
{
    struct scope_search *search = context;
    if (id_set_add(search->ids, id))
        g_array_append_val(search->folders, id);
    return 0;
}

static void *as_key(uint64_t number)
{
    return GSIZE_TO_POINTER(number); /* NOLINT(performance-no-int-to-ptr) */
}

static int stat_if_there(struct file_tree *tree, uint64_t id, struct file_status *status)
{
    const int error = tree->calls->stat(tree, (struct file_ref){.id = id}, status);
    if (error)
        *status = (struct file_status){0};
    return error == -ENOENT ? 0 : error;
}

/* A file that went changed its folder, which is then found by itself. */
static int consider(void *context, uint64_t id)
{
    struct scope_search *search = context;
    struct file_status old, new;
    int error = stat_if_there(search->old, id, &old);
    if (!error)
        error = stat_if_there(search->new, id, &new);
    if (error || !status_differs(&old, &new))
        return error;
    if (g_hash_table_size(search->ids) > CHANGED_MAX)
        return -ENOTSUP;
    if (S_ISDIR(new.mode))
        return add_folder(search, id);
    if (!new.mode || !id_set_add(search->ids, id))
        return 0;
    error = search->new->calls->parents(search->new, id, add_folder, search);
    if (error == -ENOTSUP)
        g_hash_table_insert(search->sought, as_key(id), as_key(new.links));
    return error == -ENOTSUP ? 0 : error;
}

static int note_entry(void *context, const char *name, uint64_t id, bool is_folder)
{
    struct scope_search *search = context;
    (void)name;
    if (is_folder)
        return 0;
    hint_put(search->hints, id, search->listing);
    const size_t missing = GPOINTER_TO_SIZE(g_hash_table_lookup(search->sought, as_key(id)));
    if (missing == 0)
        return 0;
    if (missing == 1)
        g_hash_table_remove(search->sought, as_key(id));
    else
        g_hash_table_insert(search->sought, as_key(id), as_key(missing - 1));
    return add_folder(search, search->listing);
}

static int look_in(struct scope_search *search, uint64_t folder)
{
    if (!folder || !id_set_add(search->listed, folder))
        return 0;
    search->listing = folder;
    const int error =
        search->new->calls->list(search->new, (struct file_ref){.id = folder}, note_entry, search);
    return tree_error_is_local(error) ? 0 : error;
}

static int look_where_likely(struct scope_search *search)
{
    int error = 0;
    for (size_t i = 0; !error && i < search->folders->len; i++)
        error = look_in(search, g_array_index(search->folders, uint64_t, i));

    g_autoptr(GList) sought = g_hash_table_get_keys(search->sought);
    for (const GList *file = sought; !error && file; file = file->next)
        error = look_in(search, hint_get(search->hints, GPOINTER_TO_SIZE(file->data)));
    return error;
}

static int note_walked(void *context, uint64_t folder, const char *path,
                       const struct tree_entry *entry)
{
    struct scope_search *search = context;
    (void)path;
    if (entry->is_folder)
        return 0;
    hint_put(search->hints, entry->id, folder);
    return search->ids && id_set_has(search->ids, entry->id) ? add_folder(search, folder) : 0;
}

static int look_everywhere(struct scope_search *search)
{
    return tree_walk(search->new, tree_root(search->new),
                     &(struct file_walk){.visit = note_walked, .context = search});
}

static int climb(struct scope_search *search)
{
    int error = 0;
    for (size_t i = 0; !error && i < search->folders->len; i++) {
        const uint64_t folder = g_array_index(search->folders, uint64_t, i);
        if (folder != search->new->root)
            error = search->new->calls->parents(search->new, folder, add_folder, search);
    }
    return error;
}

int scope_find(struct file_tree *old, struct file_tree *new, const struct byte_range *ranges,
               size_t count, struct hint *hints, struct scope *scope)
{
    *scope = (struct scope){0};
    if (old->calls != new->calls || !new->calls->touched || !new->calls->parents)
        return 0;

    g_autoptr(GHashTable) ids = id_set_new();
    g_autoptr(GHashTable) sought = id_set_new();
    g_autoptr(GHashTable) listed = id_set_new();
    g_autoptr(GArray) folders = g_array_new(false, false, sizeof(uint64_t));
    struct scope_search search = {old, new, hints, ids, folders, sought, listed, 0};
    int error = new->calls->touched(new, old, ranges, count, consider, &search);
    if (!error && g_hash_table_size(sought))
        error = look_where_likely(&search);
    if (!error && g_hash_table_size(sought))
        error = look_everywhere(&search);
    if (!error)
        error = climb(&search);
    if (!error)
        scope->ids = g_steal_pointer(&ids);
    return tree_error_is_local(error) ? 0 : error;
}

void scope_clear(struct scope *scope)
{
    if (scope->ids)
        g_hash_table_unref(scope->ids);
}

int scope_prepare(struct file_tree *tree, struct hint *hints)
{
    return look_everywhere(&(struct scope_search){.new = tree, .hints = hints});
}
