/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/hard_links.h"

#include "admin/fileserver/restore/copy.h"
#include "admin/fileserver/restore/mounted_tree.h"
#include "snapshotter/files/trees/file_walk.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

struct hard_links {
    const struct plan *plan;
    const struct past_snapshot *source;
    GHashTable
        *names; /* by id: all paths in `source` of each file that is wanted and has several */
};

struct hard_links *hard_links_new(const struct plan *plan)
{
    struct hard_links *links = g_new(struct hard_links, 1);
    *links = (struct hard_links){.plan = plan,
                                 .names = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
                                                                (GDestroyNotify)g_ptr_array_unref)};
    return links;
}

void hard_links_free(struct hard_links *links)
{
    g_hash_table_unref(links->names);
    g_free(links);
}

static int note_name(void *names, uint64_t folder, const char *path, const struct tree_entry *entry)
{
    GPtrArray *paths = g_hash_table_lookup(names, &entry->id);
    (void)folder;
    if (paths)
        g_ptr_array_add(paths, g_strdup(path));
    return 0;
}

/* An inode does not know its names, so every folder is read, once for each snapshot. */
static void find_names(struct hard_links *links, const struct past_snapshot *source,
                       struct file_tree *tree)
{
    g_hash_table_remove_all(links->names);
    links->source = source;
    for (size_t i = 0; i < links->plan->items->len; i++) {
        const struct plan_item *item = links->plan->items->pdata[i];
        struct file_status status;
        if (item->path && item->source == source &&
            inode_status_at(mounted_root(tree), item->good_path, &status) == 0 &&
            !S_ISDIR(status.mode) && status.links > 1)
            g_hash_table_insert(links->names, g_memdup2(&status.id, sizeof status.id),
                                g_ptr_array_new_with_free_func(g_free));
    }
    (void)tree_walk(tree, tree_root(tree),
                    &(struct file_walk){.visit = note_name, .context = links->names});
}

/* To a name of that file which the share still has, unharmed. */
static bool link_to_survivor(const struct hard_links *links, int original, uint64_t id, int staging,
                             const char *name)
{
    const GPtrArray *paths = g_hash_table_lookup(links->names, &id);
    for (size_t i = 0; paths && i < paths->len; i++) {
        AUTO_CLOSE const int live = mounted_find(links->plan->live, paths->pdata[i]);
        if (live >= 0 && copy_matches(original, live) &&
            linkat(AT_FDCWD, inode_path(live).text, staging, name, AT_SYMLINK_FOLLOW) == 0)
            return true;
    }
    return false;
}

int hard_links_stage(struct hard_links *links, const struct plan_item *item,
                     struct file_tree *source, int staging, const char *name)
{
    struct file_status status;
    AUTO_CLOSE const int original = mounted_find(source, item->good_path);
    int error = original < 0 ? original : inode_status(original, &status);
    if (error || status.links == 1)
        return error ? error : copy_make(original, staging, name);

    /* One name for each version of such a file stays staged, for later ones to link to. */
    g_autofree char *anchor = g_strdup_printf(
        "link-%" PRIu64 "-%" PRIu32 "-%" PRIu64 "-%jd.%ld", status.id, status.generation,
        status.size, (intmax_t)status.modified.tv_sec, status.modified.tv_nsec);
    if (faccessat(staging, anchor, F_OK, AT_SYMLINK_NOFOLLOW)) {
        if (!g_hash_table_size(links->names) || links->source != item->source)
            find_names(links, item->source, source);
        if (!link_to_survivor(links, original, status.id, staging, anchor))
            error = copy_make(original, staging, anchor);
    }
    return error ? error : linkat(staging, anchor, staging, name, 0) ? -errno : 0;
}
