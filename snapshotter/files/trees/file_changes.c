/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/trees/file_changes.h"

#include "common/bytes.h"

#include <errno.h>
#include <sys/stat.h>

/* One side's files that have no like on the other, under the same path. */
struct gathering {
    struct file_tree *tree;
    GPtrArray *files;
    GHashTable *entered; /* a corrupt tree can have one large folder under many names */
    struct file_changes *changes;
};

struct comparing {
    struct file_tree *old, *new;
    struct gathering gone, come;
    struct scope scope;
    GHashTable *entered;
    struct file_changes *changes;
};

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

bool status_differs(const struct file_status *old, const struct file_status *new)
{
    return old->generation != new->generation || old->mode != new->mode || old->size != new->size ||
           nanoseconds(old->modified) != nanoseconds(new->modified) ||
           nanoseconds(old->changed) != nanoseconds(new->changed);
}

static guint hash_identity(const void *file)
{
    return g_int64_hash(&((const struct seen_file *)file)->id);
}

static gboolean is_same_file(const void *left, const void *right)
{
    const struct seen_file *a = left, *b = right;
    return a->id == b->id && a->generation == b->generation &&
           (a->mode & S_IFMT) == (b->mode & S_IFMT);
}

bool change_is_rename(struct file_change change)
{
    return change.new != NULL &&change.old &&strcmp(change.old->path, change.new->path) != 0;
}

bool change_is_in_place(struct file_change change)
{
    return change.new != NULL &&change.old &&is_same_file(change.old, change.new);
}

bool change_may_rewrite(struct file_change change)
{
    return !change_is_in_place(change) || change.old->size != change.new->size ||
           change.old->modified_ns != change.new->modified_ns ||
           change.old->changed_ns != change.new->changed_ns;
}

static int tolerate(struct file_changes *changes, int error)
{
    /* A mounted directory can change while it is read. */
    changes->unreadable += tree_error_is_local(error) && error != -ENOENT;
    return tree_error_is_local(error) ? 0 : error;
}

static void keep_file(struct gathering *side, const char *path, const struct file_status *status)
{
    struct seen_file *file = g_malloc(sizeof *file + strlen(path) + 1);
    *file = (struct seen_file){.id = status->id,
                               .size = status->size,
                               .modified_ns = nanoseconds(status->modified),
                               .changed_ns = nanoseconds(status->changed),
                               .generation = status->generation,
                               .mode = status->mode};
    memcpy(file->path, path, strlen(path) + 1);
    g_ptr_array_add(side->files, file);
}

static int gather_one(void *context, uint64_t folder, const char *path,
                      const struct tree_entry *entry)
{
    struct gathering *side = context;
    struct file_status status;
    (void)folder;
    const int error = side->tree->calls->stat(
        side->tree, (struct file_ref){.id = entry->id, .path = path}, &status);
    if (!error)
        keep_file(side, path, &status);
    return tolerate(side->changes, error);
}

static int gather(struct gathering *side, const char *path, const struct tree_entry *entry)
{
    struct file_walk walk = {.visit = gather_one, .context = side, .entered = side->entered};
    int error = entry ? gather_one(side, 0, path, entry) : 0;
    if (!error && entry && entry->is_folder)
        error = tree_walk(side->tree, (struct file_ref){.id = entry->id, .path = path}, &walk);
    side->changes->unreadable += walk.unreadable;
    return error;
}

static int compare_folder(struct comparing *comparing, struct file_ref folder);

static bool is_outside(const struct scope *scope, uint64_t id)
{
    return scope->ids ? !id_set_has(scope->ids, id) : scope->quiet && id_set_has(scope->quiet, id);
}

/* Either entry may be NULL. */
static int compare_entry(struct comparing *comparing, const char *folder,
                         const struct tree_entry *old, const struct tree_entry *new)
{
    const bool same_id = old && new && old->id == new->id && old->is_folder == new->is_folder;
    if (same_id && is_outside(&comparing->scope, new->id))
        return 0;

    struct gathering *gone = &comparing->gone, *come = &comparing->come;
    g_autofree char *path = path_join(folder, old ? old->name : new->name);
    if (strcmp(path, SET_ASIDE_FOLDER) == 0)
        return 0;
    if (!same_id) {
        const int error = gather(gone, path, old);
        return error ? error : gather(come, path, new);
    }

    const struct file_ref file = {.id = new->id, .path = path};
    if (new->is_folder)
        return compare_folder(comparing, file);

    struct file_status before, after;
    const int old_error = comparing->old->calls->stat(comparing->old, file, &before);
    const int new_error = comparing->new->calls->stat(comparing->new, file, &after);
    const bool differs = !old_error && !new_error && status_differs(&before, &after);
    /* On NTFS a name can come a snapshot before its record, or go one after it. */
    if (differs || (!old_error && new_error == -ENOENT))
        keep_file(gone, path, &before);
    if (differs || (!new_error && old_error == -ENOENT))
        keep_file(come, path, &after);
    return tolerate(comparing->changes, old_error && old_error != -ENOENT ? old_error : new_error);
}

static const struct tree_entry *entry_at(const GArray *entries, size_t index)
{
    return index < entries->len ? &g_array_index(entries, struct tree_entry, index) : NULL;
}

/* TREE_PATH_MAX bounds the recursion. */
static int compare_folder(struct comparing *comparing, struct file_ref folder)
{
    const char *path = folder.path;
    g_autoptr(GArray) olds = NULL;
    g_autoptr(GArray) news = NULL;
    int error =
        id_set_add(comparing->entered, folder.id) && strlen(path) < TREE_PATH_MAX ? 0 : -EUCLEAN;
    if (!error)
        error = tree_entries(comparing->old, *path ? folder : tree_root(comparing->old), &olds);
    if (!error)
        error = tree_entries(comparing->new, folder, &news);
    if (error)
        return tolerate(comparing->changes, error);
    for (size_t i = 0, j = 0; !error;) {
        const struct tree_entry *old = entry_at(olds, i), *new = entry_at(news, j);
        if (!old && !new)
            break;
        const int order = !old ? 1 : !new ? -1 : strcmp(old->name, new->name);
        error = compare_entry(comparing, path, order <= 0 ? old : NULL, order >= 0 ? new : NULL);
        i += order <= 0;
        j += order >= 0;
    }
    return error;
}

static void add_change(struct file_changes *changes, struct seen_file *old, struct seen_file *new)
{
    const struct file_change change = {old, new};
    /* A folder changes with all that happens in it, which says nothing more. */
    const bool listed = !old || !new || change_is_rename(change) ||
                        (!S_ISDIR(new->mode) && change_may_rewrite(change));
    if (old) {
        old->matched = true;
        old->listed = listed;
    }
    if (new) {
        new->matched = true;
        new->listed = listed;
    }
    if (listed)
        g_array_append_val(changes->list, change);
}

struct matching {
    GHashTable *gone_by_path, *come_by_identity;
};

/*
 * A file that took the place of another is a new version of that one, as programs save. But if that
 * one lives on under another name, as a rotated log does, they are two files.
 */
static struct seen_file *predecessor_by_path(const struct matching *matching,
                                             const struct seen_file *new)
{
    struct seen_file *old = g_hash_table_lookup(matching->gone_by_path, new->path);
    if (!old || old->matched || (old->mode & S_IFMT) != (new->mode &S_IFMT))
        return NULL;
    return is_same_file(old, new) || !g_hash_table_contains(matching->come_by_identity, old) ? old
                                                                                             : NULL;
}

static void match(struct file_changes *changes, const GPtrArray *olds, const GPtrArray *news)
{
    g_autoptr(GHashTable) gone_by_path = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) gone_by_identity = g_hash_table_new(hash_identity, is_same_file);
    g_autoptr(GHashTable) come_by_identity = g_hash_table_new(hash_identity, is_same_file);
    const struct matching matching = {gone_by_path, come_by_identity};
    struct seen_file **gone = (void *)olds->pdata, **come = (void *)news->pdata;

    for (size_t i = 0; i < olds->len; i++)
        g_hash_table_insert(gone_by_path, gone[i]->path, gone[i]);
    for (size_t i = 0; olds->len && i < news->len; i++)
        g_hash_table_add(come_by_identity, come[i]);
    for (size_t i = 0; i < news->len; i++) {
        struct seen_file *old = predecessor_by_path(&matching, come[i]);
        if (old)
            add_change(changes, old, come[i]);
    }
    for (size_t i = 0; i < olds->len; i++)
        if (!gone[i]->matched)
            g_hash_table_add(gone_by_identity, gone[i]);
    for (size_t i = 0; i < news->len; i++) {
        if (come[i]->matched)
            continue;
        struct seen_file *old = g_hash_table_lookup(gone_by_identity, come[i]);
        add_change(changes, old && !old->matched ? old : NULL, come[i]);
    }
    for (size_t i = 0; i < olds->len; i++)
        if (!gone[i]->matched)
            add_change(changes, gone[i], NULL);
}

static int by_path(const void *left, const void *right)
{
    const struct file_change *a = left, *b = right;
    return strcmp((a->old ? a->old : a->new)->path, (b->old ? b->old : b->new)->path);
}

/* The list owns the others. */
static void free_unless_listed(void *file)
{
    if (!((struct seen_file *)file)->listed)
        g_free(file);
}

static struct gathering start_gathering(struct file_tree *tree, struct file_changes *changes)
{
    return (struct gathering){tree, g_ptr_array_new_with_free_func(free_unless_listed),
                              id_set_new(), changes};
}

static void end_gathering(struct gathering *side)
{
    g_ptr_array_unref(side->files);
    g_hash_table_unref(side->entered);
}

int changes_find(struct file_tree *old, struct file_tree *new, const struct scope *scope,
                 struct file_changes *changes)
{
    g_autoptr(GHashTable) entered = id_set_new();
    struct comparing comparing = {.old = old,
                                  .new = new,
                                  .gone = start_gathering(old, changes),
                                  .come = start_gathering(new, changes),
                                  .scope = scope ? *scope : (struct scope){0},
                                  .entered = entered,
                                  .changes = changes};
    *changes = (struct file_changes){.list = g_array_new(false, false, sizeof(struct file_change))};
    const int error = compare_folder(&comparing, tree_root(new));
    if (!error)
        match(changes, comparing.gone.files, comparing.come.files);
    end_gathering(&comparing.gone);
    end_gathering(&comparing.come);
    g_array_sort(changes->list, by_path);
    return error;
}

void change_clear(struct file_change *change)
{
    g_free((void *)change->old);
    g_free((void *)change->new);
    *change = (struct file_change){0};
}

void changes_clear(struct file_changes *changes)
{
    for (size_t i = 0; changes->list && i < changes->list->len; i++)
        change_clear(&g_array_index(changes->list, struct file_change, i));
    if (changes->list)
        g_array_unref(g_steal_pointer(&changes->list));
}
