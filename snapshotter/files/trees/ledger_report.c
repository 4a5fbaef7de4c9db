/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/trees/ledger_state.h"
#include "snapshotter/files/trees/name_rules.h"

#include <inttypes.h>

#define NOTE_FOLDERS_MIN 3
#define NOTE_BYTES_MAX ((uint64_t)256 << 10)

const char *damage_name(enum damage_kind kind)
{
    static const char *const names[] = {"scrambled", "truncated", "emptied", "zeroed",
                                        "replaced",  "renamed",   "deleted", "leftover"};
    return names[kind];
}

static GPtrArray *list_tracked(const struct ledger *ledger)
{
    GPtrArray *files = g_ptr_array_new();
    GHashTableIter all;
    void *file;
    g_hash_table_iter_init(&all, ledger->tracked);
    while (g_hash_table_iter_next(&all, NULL, &file))
        g_ptr_array_add(files, file);
    return files;
}

static GHashTable *list_damaged_folders(const GPtrArray *damage)
{
    GHashTable *folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < damage->len; i++)
        g_hash_table_add(folders, path_folder(loss_at(damage, i)->path));
    return folders;
}

/* What a ransom note has in common with its copies; NULL if the file cannot be one. */
static char *note_key(const struct tracked *file, GHashTable *damaged_folders)
{
    if (!file->added || !file->is_regular || file->loss || file->size == 0 ||
        file->size > NOTE_BYTES_MAX || name_is_temporary(path_name(file->path)) ||
        g_ascii_strcasecmp(path_name(file->path), "desktop.ini") == 0)
        return NULL;
    g_autofree char *folder = path_folder(file->path);
    return g_hash_table_contains(damaged_folders, folder)
               ? g_strdup_printf("%" PRIu64 "/%s", file->size, path_name(file->path))
               : NULL;
}

static void free_array(void *array)
{
    g_ptr_array_unref(array);
}

/* One and the same new file in several damaged folders, after the attack began, is its note. */
static void find_notes(const GPtrArray *files, const GPtrArray *damage, GHashTable *notes)
{
    g_autoptr(GHashTable) folders = list_damaged_folders(damage);
    g_autoptr(GHashTable) copies =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_array);
    for (size_t i = 0; damage->len && i < files->len; i++) {
        struct tracked *file = files->pdata[i];
        g_autofree char *key = note_key(file, folders);
        if (!key || file->changed_in < loss_at(damage, 0)->first_bad)
            continue;
        GPtrArray *alike = g_hash_table_lookup(copies, key);
        if (!alike)
            g_hash_table_insert(copies, g_steal_pointer(&key), alike = g_ptr_array_new());
        g_ptr_array_add(alike, file);
        for (size_t j = alike->len > NOTE_FOLDERS_MIN ? alike->len - 1 : 0;
             alike->len >= NOTE_FOLDERS_MIN && j < alike->len; j++)
            g_hash_table_add(notes, alike->pdata[j]);
    }
}

GHashTable *ledger_notes(const struct ledger *ledger)
{
    g_autoptr(GPtrArray) damage = ledger_damage(ledger, DELETIONS_SUSPECT);
    g_autoptr(GPtrArray) files = damage->len ? list_tracked(ledger) : NULL;
    GHashTable *notes = g_hash_table_new(NULL, NULL);
    find_notes(files, damage, notes);
    return notes;
}

static int losses_by_path(const void *left, const void *right)
{
    const struct loss *const *a = left, *const *b = right;
    return strcmp((*a)->path, (*b)->path);
}

static int files_by_path(const void *left, const void *right)
{
    const struct tracked *const *a = left, *const *b = right;
    return strcmp((*a)->path, (*b)->path);
}

static struct damaged_file describe_loss(const struct loss *loss)
{
    return (struct damaged_file){.kind = loss->kind,
                                 .path = loss->path,
                                 .last_good = loss->last_good,
                                 .good_path = loss->good_path,
                                 .good_id = loss->good_id,
                                 .good_size = loss->good_size,
                                 .first_bad = loss->first_bad,
                                 .remains = loss->remains ? loss->remains->path : NULL};
}

static struct damaged_file describe_leftover(const struct tracked *file)
{
    return (struct damaged_file){.kind = DAMAGE_LEFTOVER,
                                 .path = file->path,
                                 .first_bad = file->changed_in,
                                 .remains = file->path};
}

/* Returns how many of the tracked files are good work. */
static uint64_t list_leftovers(const struct ledger *ledger, const GPtrArray *damage,
                               GPtrArray *list)
{
    g_autoptr(GPtrArray) files = list_tracked(ledger);
    g_autoptr(GHashTable) notes = g_hash_table_new(NULL, NULL);
    uint64_t good = 0;
    find_notes(files, damage, notes);
    for (size_t i = 0; i < files->len; i++) {
        struct tracked *file = files->pdata[i];
        if (file->leftover || g_hash_table_contains(notes, file))
            g_ptr_array_add(list, file);
        else
            good += !file->loss && !file->is_folder && !name_is_temporary(path_name(file->path));
    }
    return good;
}

static uint64_t count_deleted_files(const GPtrArray *losses)
{
    uint64_t count = 0;
    for (size_t i = 0; i < losses->len; i++)
        count += loss_at(losses, i)->kind == DAMAGE_DELETED && !loss_at(losses, i)->is_folder;
    return count;
}

int ledger_report(struct ledger *ledger, enum deletions deletions,
                  int (*visit)(void *context, const struct damaged_file *file), void *context,
                  struct ledger_summary *summary)
{
    g_autoptr(GPtrArray) damage = ledger_damage(ledger, deletions);
    g_autoptr(GPtrArray) leftovers = g_ptr_array_new();
    *summary = (struct ledger_summary){.unreadable = ledger->most_unreadable,
                                       .damaged = damage->len,
                                       .other_deletions = count_deleted_files(ledger->losses) -
                                                          count_deleted_files(damage),
                                       .good_changes = list_leftovers(ledger, damage, leftovers)};
    g_ptr_array_sort(damage, losses_by_path);
    g_ptr_array_sort(leftovers, files_by_path);

    int error = 0;
    for (size_t i = 0, j = 0; !error && (i < damage->len || j < leftovers->len);) {
        const struct tracked *leftover = j < leftovers->len ? leftovers->pdata[j] : NULL;
        const bool is_next =
            leftover && (i == damage->len || strcmp(leftover->path, loss_at(damage, i)->path) < 0);
        const struct damaged_file file =
            is_next ? describe_leftover(leftover) : describe_loss(loss_at(damage, i));
        i += !is_next;
        j += is_next;
        error = visit(context, &file);
    }
    return error;
}
