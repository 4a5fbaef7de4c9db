/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Documents that vanish from dozens of folders within a minute. No person is that fast, and a
 * program that tidies up has a rule: it takes whole folders, one kind of file, or the oldest, or it
 * converts them. What fits none of those needs no hundreds of files to be an attack.
 */
#include "snapshotter/files/trees/ledger_state.h"
#include "snapshotter/files/trees/name_rules.h"

#include <sys/stat.h>

#define PICKED_FOLDERS 30
#define PICKED_PER_EXTENSION 10
#define PICKED_SPAN_SECONDS 60
#define FOLDERS_MAX 256
#define NEIGHBOURS_MAX 64
#define NS_PER_SECOND 1000000000

struct pick {
    const struct loss *loss;
    time_t time; /* its folder's, since snapshots can be hours apart */
};

/* Builds, checkouts and logs make and remove text, and files of formats that have no check. */
static bool was_document(const struct loss *loss)
{
    return !loss->is_irregular && loss->good.kind == CONDITION_VALID && !loss->good.is_text;
}

/* The latest from each folder. */
static GPtrArray *one_per_folder(const GPtrArray *deleted)
{
    g_autoptr(GHashTable) folders = tally_new();
    GPtrArray *found = g_ptr_array_new();
    for (size_t i = deleted->len; i-- > 0 && found->len < FOLDERS_MAX;) {
        struct loss *loss = loss_at(deleted, i);
        if (was_document(loss) && tally(folders, path_folder(loss->path)) == 1)
            g_ptr_array_add(found, loss);
    }
    return found;
}

/* report.docx or report.doc.gz, for report.doc */
static bool has_heir(const GArray *entries, const char *name)
{
    const char *extension = name_extension(name);
    const size_t stem = *extension ? (size_t)(extension - name) : strlen(name);
    for (size_t i = 0; i < entries->len; i++)
        if (strncmp(g_array_index(entries, struct tree_entry, i).name, name, stem) == 0)
            return true;
    return false;
}

static bool is_before(struct timespec time, int64_t ns)
{
    const int64_t second = ns / NS_PER_SECOND;
    return time.tv_sec < second || (time.tv_sec == second && time.tv_nsec < ns % NS_PER_SECOND);
}

static bool has_older_file(struct file_tree *tree, const char *folder, const GArray *entries,
                           const struct loss *loss)
{
    for (size_t i = 0; i < MIN(entries->len, NEIGHBOURS_MAX); i++) {
        const struct tree_entry *entry = &g_array_index(entries, struct tree_entry, i);
        g_autofree char *path = path_join(folder, entry->name);
        struct file_status status;
        if (!entry->is_folder && !name_is_temporary(entry->name) &&
            g_ascii_strcasecmp(entry->name, "desktop.ini") != 0 &&
            tree->calls->stat(tree, (struct file_ref){.id = entry->id, .path = path}, &status) ==
                0 &&
            is_before(status.modified, loss->modified_ns))
            return true;
    }
    return false;
}

static bool was_picked(struct file_tree *tree, const struct loss *loss, struct pick *pick)
{
    g_autofree char *folder = path_folder(loss->path);
    g_autofree char *found = NULL;
    g_autoptr(GArray) entries = NULL;
    struct file_status status;
    if (tree_lookup(tree, folder, &found, &status) != 0 || !S_ISDIR(status.mode) ||
        tree_entries(tree, (struct file_ref){.id = status.id, .path = found}, &entries) != 0)
        return false;
    *pick = (struct pick){loss, status.modified.tv_sec};
    return !has_heir(entries, path_name(loss->path)) && has_older_file(tree, found, entries, loss);
}

static size_t count_from(const GArray *picks, time_t start)
{
    g_autoptr(GHashTable) extensions = tally_new();
    size_t count = 0;
    for (size_t i = 0; i < picks->len; i++) {
        const struct pick pick = g_array_index(picks, struct pick, i);
        const char *extension = name_extension(path_name(pick.loss->path));
        if (pick.time >= start && (uint64_t)pick.time - (uint64_t)start <= PICKED_SPAN_SECONDS)
            count += tally(extensions, g_ascii_strdown(extension, -1)) <= PICKED_PER_EXTENSION;
    }
    return count;
}

bool ledger_shows_picking(const struct ledger *ledger, const GPtrArray *deleted)
{
    if (!deleted->len || loss_at(deleted, deleted->len - 1)->since_ms != ledger->now.time_ms)
        return false;
    g_autoptr(GPtrArray) losses = one_per_folder(deleted);
    g_autoptr(GArray) picks = g_array_new(false, false, sizeof(struct pick));
    struct pick pick;
    for (size_t i = 0; losses->len >= PICKED_FOLDERS && i < losses->len; i++)
        if (was_picked(ledger->now.tree, loss_at(losses, i), &pick))
            g_array_append_val(picks, pick);
    for (size_t i = 0; i < picks->len; i++)
        if (count_from(picks, g_array_index(picks, struct pick, i).time) >= PICKED_FOLDERS)
            return true;
    return false;
}
