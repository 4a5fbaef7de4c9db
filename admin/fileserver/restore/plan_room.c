/* SPDX-License-Identifier: BSD-3-Clause */
/* Plans for a share on which the good files do not fit beside what they replace. */
#include "admin/cli/output.h"
#include "admin/fileserver/restore/copy.h"
#include "admin/fileserver/restore/mounted_tree.h"
#include "admin/fileserver/restore/plan.h"
#include "admin/fileserver/restore/volume_room.h"
#include "common/bytes.h"
#include "snapshotter/files/inspector.h"
#include "snapshotter/files/trees/file_changes.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#define ROOM_PER_FILE 4096
#define ROOM_TO_SPARE ((uint64_t)4 << 20)
#define LARGE_BYTES ((uint64_t)16 << 20)
#define LARGE_SHARE 100 /* of the free space; a smaller file is not worth a mount */
#define FILLER_EFFORT ((uint64_t)1 << 20)

struct making_room {
    struct plan *plan;
    const struct past_snapshot *newest;
    struct file_tree *tree; /* of that */
    GHashTable *displaced;  /* paths */
    uint64_t lacking;
};

/* By its contents, since a snapshot can hold a file's new times before its new data. */
static void look_in_snapshot(struct making_room *room, struct displaced *displaced)
{
    if (!displaced->path)
        return;
    AUTO_CLOSE const int kept = mounted_find(room->tree, displaced->path);
    AUTO_CLOSE const int live = mounted_find(room->plan->live, displaced->path);
    displaced->in_snapshot = kept >= 0 && live >= 0 && copy_matches(kept, live);
    room->plan->lacks_snapshot |= !displaced->in_snapshot;
    if (displaced->in_snapshot)
        room->plan->keeper = room->newest;
    if (g_hash_table_add(room->displaced, displaced->path))
        room->lacking = excess(room->lacking, displaced->seen.allocated);
}

static bool is_senseless(struct inspector *inspector, struct file_tree *live,
                         const struct seen_file *file)
{
    struct condition condition;
    struct problem problem;
    uint64_t spent;
    AUTO_CLOSE const int opened = mounted_open_file(live, file->path);
    return opened >= 0 &&
           inspector_examine(inspector, opened, file->size, FILLER_EFFORT, &condition, &spent,
                             &problem) == 0 &&
           (condition.kind == CONDITION_NOISE || condition.kind == CONDITION_ZEROED);
}

static void add_filler(struct making_room *room, const char *path)
{
    struct plan_item *item = g_new(struct plan_item, 1);
    *item = (struct plan_item){.kind = "filler"};
    g_ptr_array_add(room->plan->filler, item);
    if (plan_displace(room->plan, path, &item->leftover))
        look_in_snapshot(room, &item->leftover);
    if (item->leftover.in_snapshot)
        return;
    g_hash_table_remove(room->displaced, path);
    g_ptr_array_remove_index(room->plan->filler, room->plan->filler->len - 1);
}

static int largest_first(const void *left, const void *right)
{
    const struct file_change *a = left, *b = right;
    const uint64_t first = a->new ? a->new->size : 0, second = b->new ? b->new->size : 0;
    return (first < second) - (first > second);
}

static const struct past_snapshot *oldest_source(const struct plan *plan)
{
    const struct past_snapshot *oldest = NULL;
    for (size_t i = 0; i < plan->items->len; i++) {
        const struct past_snapshot *source = ((struct plan_item *)plan->items->pdata[i])->source;
        if (source && (!oldest || source->identity.line < oldest->identity.line))
            oldest = source;
    }
    return oldest;
}

/* Noise and zeros that have come since the damage began. Good work can look so too. */
static void find_filler(struct making_room *room)
{
    struct plan *plan = room->plan;
    const struct past_snapshot *oldest = oldest_source(plan);
    struct file_changes changes;
    struct problem problem;
    struct file_tree *before;
    if (!oldest || history_tree(plan->history, oldest, &before, &problem))
        return;
    struct inspector *inspector = inspector_new(&(struct inspector_options){0});
    (void)changes_find(before, plan->live, NULL, &changes);
    g_array_sort(changes.list, largest_first);
    for (size_t i = 0; i < changes.list->len && room->lacking && !interrupted(); i++) {
        const struct file_change change = g_array_index(changes.list, struct file_change, i);
        if (!change.old && S_ISREG(change.new->mode) &&
            !g_hash_table_contains(room->displaced, change.new->path) &&
            is_senseless(inspector, plan->live, change.new))
            add_filler(room, change.new->path);
    }
    changes_clear(&changes);
    inspector_free(inspector);
}

static void find_room(struct plan *plan)
{
    const GPtrArray *line = plan->history->line;
    g_autoptr(GHashTable) displaced = g_hash_table_new(g_str_hash, g_str_equal);
    struct making_room room = {.plan = plan,
                               .newest = line->len ? line->pdata[line->len - 1] : NULL,
                               .displaced = displaced,
                               .lacking = excess(plan->needed_bytes, plan->free_bytes)};
    struct problem problem;
    if (!room.newest || history_tree(plan->history, room.newest, &room.tree, &problem)) {
        plan->lacks_snapshot = true;
        return;
    }
    for (unsigned i = 0; i < plan->items->len && !interrupted(); i++) {
        struct plan_item *item = plan->items->pdata[i];
        progress_step("Checking what the newest snapshot holds", i + 1, plan->items->len);
        if (item->outcome != OUTCOME_PLANNED)
            continue;
        look_in_snapshot(&room, &item->occupant);
        look_in_snapshot(&room, &item->leftover);
    }
    if (plan->since && room.lacking)
        find_filler(&room);
    progress_clear();
}

/* The ledger knows only sizes, and a large file may be mostly holes. */
static uint64_t room_of(struct plan *plan, struct plan_item *item)
{
    struct file_status status;
    struct problem problem;
    struct file_tree *source;
    if (plan->since && item->bytes >= LARGE_BYTES &&
        item->bytes >= plan->free_bytes / LARGE_SHARE &&
        plan_source(plan, item, &source, &problem) == 0 &&
        inode_status_at(mounted_root(source), item->good_path, &status) == 0)
        item->bytes = min_u64(item->bytes, status.allocated);
    return item->bytes + ROOM_PER_FILE;
}

void plan_room(struct plan *plan)
{
    /* What root alone may take does not count, or the share would be full for its users. */
    struct statvfs usage = {0};
    (void)fstatvfs(mounted_root(plan->live), &usage);
    plan->free_bytes = usage.f_bavail * usage.f_frsize;

    uint64_t volume_bytes = 0;
    for (size_t i = 0; i < plan->items->len; i++) {
        struct plan_item *item = plan->items->pdata[i];
        if (item->outcome != OUTCOME_PLANNED)
            continue;
        plan->needed_bytes += item->path ? room_of(plan, item) : 0;
        volume_bytes += volume_room_of(item);
    }
    plan->needed_bytes += plan->items->len ? ROOM_TO_SPARE : 0;

    plan->volume_is_short = volume_room(plan) < volume_bytes;
    plan->lacks_inodes = usage.f_favail < 2 * (uint64_t)plan->items->len;
    if (!plan->volume_is_short && (plan->free_bytes < plan->needed_bytes || plan->lacks_inodes))
        find_room(plan);
}
