/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/apply.h"

#include "admin/cli/output.h"
#include "admin/fileserver/restore/copy.h"
#include "admin/fileserver/restore/hard_links.h"
#include "admin/fileserver/restore/mounted_tree.h"
#include "admin/fileserver/restore/set_aside.h"
#include "admin/fileserver/restore/volume_room.h"
#include "common/bytes.h"
#include "common/escape.h"
#include "common/units.h"
#include "snapshotter/files/trees/file_changes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define BATCH_FILES 1000
#define BATCH_BYTES ((uint64_t)256 << 20)
#define ROOM_STEP_BYTES ((uint64_t)1 << 20)
#define STAGED_FOLDER "folder"

struct made_folder {
    struct file_status original;
    char path[];
};

/* A copy that is to get INODE_LOCKS, if it still has that name at the end. */
struct due_lock {
    struct file_status copy;
    uint32_t bits;
    char path[];
};

struct applying {
    struct plan *plan;
    GPtrArray *items; /* by source, so that each is mounted once */
    int root;
    struct set_aside aside;
    struct hard_links *links;
    struct file_tree *source;
    GPtrArray *batch; /* items that are staged */
    uint64_t batch_bytes;
    GPtrArray *made_folders, *due_locks;
    size_t freed_up_to; /* the items before this have no more room to give */
    size_t filler_used;
    uint64_t volume_room; /* less what has been staged since the last sync */
    uint64_t claimed;     /* of that, since it was last awaited */
    bool ran_out_of_room;
    int sync_error;
};

static char *staged_name(const struct plan_item *item)
{
    return g_strdup_printf("%p", (const void *)item);
}

/* The root has been open since before our first write, so no other sync takes our error away. */
static bool sync_share(struct applying *applying)
{
    if (!applying->sync_error && syncfs(applying->root))
        applying->sync_error = -errno;
    return !applying->sync_error;
}

static int find_folder_of(struct applying *applying, const char *path)
{
    g_autofree char *folder = path_folder(path);
    return inode_find(applying->root, folder);
}

static int remove_leftover(struct applying *applying, struct plan_item *item)
{
    AUTO_CLOSE const int folder = find_folder_of(applying, item->leftover.path);
    const int error =
        folder < 0 ? folder : set_aside_remove(&applying->aside, folder, &item->leftover);
    return error == -ENOENT ? 0 : error;
}

/* Returns the bytes that it freed. The name stays, so that a later run still finds the damage. */
static uint64_t empty(struct applying *applying, struct displaced *damaged)
{
    const uint64_t occupied = damaged->seen.allocated;
    AUTO_CLOSE const int folder = damaged->seen.size ? find_folder_of(applying, damaged->path) : -1;
    return folder >= 0 && set_aside_empty(folder, damaged) == 0 ? occupied : 0;
}

/* Gives up early what the item would displace, if that is damaged and a snapshot holds it. */
static uint64_t free_room_of(struct applying *applying, struct plan_item *item)
{
    struct displaced *occupant = &item->occupant, *leftover = &item->leftover;
    const uint64_t dropped = applying->aside.dropped;
    uint64_t freed = 0;
    if (item->outcome != OUTCOME_PLANNED || !applying->plan->since)
        return 0;
    if (leftover->in_snapshot && item->path && !applying->plan->lacks_inodes)
        freed += empty(applying, leftover);
    else if (leftover->in_snapshot && remove_leftover(applying, item) == 0 &&
             applying->aside.dropped > dropped)
        freed += leftover->seen.allocated + 1;
    return freed + (occupant->in_snapshot ? empty(applying, occupant) : 0);
}

/* `item` gives first, and may be NULL. Freed blocks can be used only once that is committed. */
static bool free_room(struct applying *applying, struct plan_item *item)
{
    if (item && free_room_of(applying, item))
        return sync_share(applying);
    const uint64_t wanted = max_u64(item ? item->bytes / 8 : 0, ROOM_STEP_BYTES);
    uint64_t freed = 0;
    while (freed < wanted && applying->freed_up_to < applying->items->len)
        freed += free_room_of(applying, applying->items->pdata[applying->freed_up_to++]);
    const GPtrArray *filler = applying->plan->filler;
    while (!freed && applying->filler_used < filler->len) {
        struct plan_item *last_resort = filler->pdata[applying->filler_used++];
        if ((freed = free_room_of(applying, last_resort)))
            last_resort->outcome = OUTCOME_DONE;
    }
    return freed && sync_share(applying);
}

static void fail_for_volume(struct plan_item *item)
{
    plan_item_fail(item, "the volume is full");
    item->volume_full = true;
}

static void conclude(struct applying *applying, struct plan_item *item, int error)
{
    /* The filesystem offers no more than the volume has. */
    if (error == -ENOSPC && applying->plan->volume_is_short) {
        fail_for_volume(item);
        return;
    }
    applying->ran_out_of_room |= error == -ENOSPC;
    if (!error || error == -ESTALE)
        item->outcome = error ? OUTCOME_LEFT_ALONE : OUTCOME_DONE;
    else if (error == -ETXTBSY)
        plan_item_fail(item, "a program has it open for writing; close that");
    else if (error == -EPERM)
        plan_item_fail(item,
                       "it or its folder is locked; `lsattr` shows that, and `chattr -ia` ends it");
    else if (error == -EXDEV)
        plan_item_fail(item,
                       "its folder has a project quota and refuses it; `chattr -P` ends that");
    else if (error == -ENOTDIR)
        plan_item_fail(item, "a file has the name of its folder; move that away");
    else if (error != -EINTR)
        plan_item_fail(item, error_text(error));
}

static int put_in_place(struct applying *applying, struct plan_item *item)
{
    g_autofree char *staged = staged_name(item);
    AUTO_CLOSE const int folder = find_folder_of(applying, item->path);
    return folder < 0 ? folder
                      : set_aside_replace(&applying->aside, staged, folder, path_name(item->path),
                                          &item->occupant);
}

typedef int item_step(struct applying *applying, struct plan_item *item);

static int with_room(struct applying *applying, item_step *step, struct plan_item *item)
{
    int error;
    while ((error = step(applying, item)) == -ENOSPC && free_room(applying, item))
        ;
    return error;
}

static void clear_leftover(struct applying *applying, struct plan_item *item)
{
    const int error = with_room(applying, remove_leftover, item);
    if (!item->path) {
        conclude(applying, item, error);
    } else if (error && error != -ESTALE) {
        g_autofree char *why =
            g_strconcat("it is back, but its leftover stays: ", error_text(error), NULL);
        plan_item_fail(item, why);
    }
}

static void commit_batch(struct applying *applying)
{
    GPtrArray *batch = applying->batch;
    const bool durable = batch->len && sync_share(applying);
    for (size_t i = 0; durable && i < batch->len; i++) {
        struct plan_item *item = batch->pdata[i];
        conclude(applying, item, with_room(applying, put_in_place, item));
        if (item->outcome == OUTCOME_DONE && item->leftover.path)
            clear_leftover(applying, item);
    }
    if (durable)
        applying->volume_room = volume_room(applying->plan);
    g_ptr_array_set_size(batch, 0);
    applying->batch_bytes = 0;
}

/* Fails the item if it does not fit. A smaller one after it may. */
static bool claim_volume_room(struct applying *applying, struct plan_item *item)
{
    const uint64_t bytes = volume_room_of(item);
    /* Claims are on the safe side, and so is a report that comes amid the writing. */
    if (applying->volume_room < bytes && applying->volume_room + applying->claimed >= bytes) {
        commit_batch(applying);
        applying->volume_room = volume_room_settled(applying->plan);
        applying->claimed = 0;
    }
    if (applying->volume_room < bytes) {
        fail_for_volume(item);
        return false;
    }
    applying->volume_room -= bytes;
    applying->claimed += bytes;
    return true;
}

static void note_locks(struct applying *applying, const char *good_path, const char *staged,
                       const char *path)
{
    struct inode_flags flags;
    struct file_status copy;
    AUTO_CLOSE const int original = mounted_find(applying->source, good_path);
    if (original < 0 || inode_get_flags(original, &flags) || !(flags.bits & INODE_LOCKS) ||
        inode_status_at(applying->aside.staging, staged, &copy))
        return;
    struct due_lock *due = g_malloc(sizeof *due + strlen(path) + 1);
    *due = (struct due_lock){copy, flags.bits & INODE_LOCKS};
    memcpy(due->path, path, strlen(path) + 1);
    g_ptr_array_add(applying->due_locks, due);
}

static void set_lock(int root, const struct due_lock *due)
{
    struct file_status now;
    struct inode_flags flags;
    AUTO_CLOSE const int inode = inode_find(root, due->path);
    if (inode < 0 || inode_status(inode, &now) || now.id != due->copy.id ||
        now.generation != due->copy.generation)
        return;
    int error = inode_get_flags(inode, &flags);
    flags.bits |= due->bits;
    if (!error)
        error = inode_set_flags(inode, flags);
    AUTO_FREE char *shown = error ? escape_name(due->path) : NULL;
    if (error)
        notice("%s is back without its lock: %s. Set that with `chattr`", shown, error_text(error));
}

static void note_folder(struct applying *applying, const char *path, int original)
{
    struct made_folder *made = g_malloc(sizeof *made + strlen(path) + 1);
    memcpy(made->path, path, strlen(path) + 1);
    if (inode_status(original, &made->original) == 0)
        g_ptr_array_add(applying->made_folders, made);
    else
        g_free(made);
}

/* It appears with its owner and rights, or not at all. */
static int make_folder(struct applying *applying, const char *path, const char *good_path,
                       const struct displaced *occupant)
{
    AUTO_CLOSE const int parent = find_folder_of(applying, path);
    AUTO_CLOSE const int original = mounted_find(applying->source, good_path);
    if (parent < 0 || original < 0)
        return parent < 0 ? parent : original;
    int error = copy_make(original, applying->aside.staging, STAGED_FOLDER);
    if (error)
        return error;
    note_locks(applying, good_path, STAGED_FOLDER, path);
    error = set_aside_replace(&applying->aside, STAGED_FOLDER, parent, path_name(path), occupant);
    if (error)
        (void)unlinkat(applying->aside.staging, STAGED_FOLDER, AT_REMOVEDIR);
    else
        note_folder(applying, path, original);
    return error;
}

static int provide_parent(struct applying *applying, const char *path, const char *good_path);

/* A link in its place is set aside. A file may be good work, and goes only if the plan said so. */
static int provide_folder(struct applying *applying, const char *path, const char *good_path,
                          const struct displaced *planned)
{
    g_autofree char *name = g_strdup(path);
    struct displaced found = {.path = name};
    int error = inode_status_at(applying->root, path, &found.seen);
    if (!error && S_ISDIR(found.seen.mode))
        return 0;
    if (!error && !planned && S_ISREG(found.seen.mode))
        return -ENOTDIR;
    if (error == -ENOENT)
        error = provide_parent(applying, path, good_path);
    return error ? error : make_folder(applying, path, good_path, planned ?: &found);
}

/* TREE_PATH_MAX bounds the recursion. */
static int provide_parent(struct applying *applying, const char *path, const char *good_path)
{
    g_autofree char *folder = path_folder(path);
    g_autofree char *good_folder = path_folder(good_path);
    return provide_folder(applying, folder, good_folder, NULL);
}

/* Returns 1 if that was all that it needed. */
static int stage(struct applying *applying, struct plan_item *item)
{
    struct file_status good;
    int error = inode_status_at(mounted_root(applying->source), item->good_path, &good);
    if (!error && S_ISDIR(good.mode))
        return provide_folder(applying, item->path, item->good_path, &item->occupant) ?: 1;
    if (!error)
        error = provide_parent(applying, item->path, item->good_path);
    g_autofree char *staged = staged_name(item);
    if (!error)
        error = hard_links_stage(applying->links, item, applying->source, applying->aside.staging,
                                 staged);
    if (!error)
        note_locks(applying, item->good_path, staged, item->path);
    return error;
}

static void bring_back(struct applying *applying, struct plan_item *item)
{
    int result = stage(applying, item);
    if (result == -ENOSPC && applying->plan->keeper) {
        commit_batch(applying);
        if (sync_share(applying))
            result = with_room(applying, stage, item);
    }
    if (result) {
        conclude(applying, item, result < 0 ? result : 0);
        return;
    }
    g_ptr_array_add(applying->batch, item);
    applying->batch_bytes += item->bytes;
    if (applying->batch->len == BATCH_FILES || applying->batch_bytes >= BATCH_BYTES)
        commit_batch(applying);
}

static void bring_all_back(struct applying *applying)
{
    const struct plan_item *previous = NULL;
    struct problem problem;
    int unmountable = 0;
    for (unsigned i = 0; i < applying->items->len && !applying->sync_error && !interrupted(); i++) {
        struct plan_item *item = applying->items->pdata[i];
        if (!item->path || item->outcome != OUTCOME_PLANNED)
            continue;
        progress_step("Restoring", i + 1, applying->items->len);
        if (!previous || previous->source != item->source)
            unmountable = plan_source(applying->plan, item, &applying->source, &problem);
        previous = item;
        if (unmountable)
            plan_item_fail(item, problem.text);
        else if (claim_volume_room(applying, item))
            bring_back(applying, item);
    }
    commit_batch(applying);
    progress_clear();
}

/* These go first: once the damage is gone, a new plan would not know a ransom note for one. */
static void clear_strays(struct applying *applying)
{
    for (size_t i = 0; i < applying->items->len && !applying->sync_error && !interrupted(); i++) {
        struct plan_item *item = applying->items->pdata[i];
        if (!item->path && item->outcome == OUTCOME_PLANNED && claim_volume_room(applying, item))
            clear_leftover(applying, item);
    }
}

static void date_folders(struct applying *applying)
{
    for (size_t i = 0; i < applying->made_folders->len; i++) {
        const struct made_folder *made = applying->made_folders->pdata[i];
        AUTO_CLOSE const int folder = inode_find(applying->root, made->path);
        if (folder >= 0)
            (void)copy_times(&made->original, folder);
    }
}

/* The sort is stable, so a folder still comes before what it holds. */
static int by_source(const void *left, const void *right)
{
    const struct plan_item *const *a = left, *const *b = right;
    const uint64_t first = (*a)->source ? (*a)->source->identity.line + 1 : 0;
    const uint64_t second = (*b)->source ? (*b)->source->identity.line + 1 : 0;
    return (first > second) - (first < second);
}

static int open_set_aside(struct applying *applying, struct plan_item *none)
{
    (void)none;
    return set_aside_open(&applying->aside, applying->root);
}

static void fail_all_for_volume(const struct plan *plan)
{
    for (size_t i = 0; i < plan->items->len; i++) {
        struct plan_item *item = plan->items->pdata[i];
        if (item->outcome == OUTCOME_PLANNED)
            fail_for_volume(item);
    }
}

static int run(struct applying *applying, struct problem *problem)
{
    const struct plan *plan = applying->plan;
    if (plan->keeper && history_has_lost(plan->history, plan->keeper))
        return problem_set(problem, -ESTALE,
                           "the snapshot that held what is to be replaced has been deleted, so "
                           "nothing was restored. Run this again");
    const int error = with_room(applying, open_set_aside, NULL);
    if (error == -ENOSPC && plan->volume_is_short) {
        fail_all_for_volume(plan);
        return 0;
    }
    applying->ran_out_of_room = error == -ENOSPC;
    if (error)
        return problem_set(problem, error, "cannot make the folder %s: %s", SET_ASIDE_FOLDER,
                           error_text(error));
    clear_strays(applying);
    bring_all_back(applying);
    date_folders(applying);
    return interrupted() ? problem_set(problem, -EINTR, "interrupted; run it again for the rest")
                         : 0;
}

int plan_apply(struct plan *plan, struct applied *applied, struct problem *problem)
{
    g_autoptr(GPtrArray) items = g_ptr_array_new();
    g_autoptr(GPtrArray) batch = g_ptr_array_new();
    g_autoptr(GPtrArray) made_folders = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) due_locks = g_ptr_array_new_with_free_func(g_free);
    struct applying applying = {.plan = plan,
                                .items = items,
                                .root = mounted_root(plan->live),
                                .aside = {.top = -1, .staging = -1, .run = -1},
                                .links = hard_links_new(plan),
                                .batch = batch,
                                .made_folders = made_folders,
                                .due_locks = due_locks,
                                .volume_room = volume_room(plan)};
    g_ptr_array_extend(items, plan->items, NULL, NULL);
    g_ptr_array_sort(items, by_source);
    const int error = run(&applying, problem);
    hard_links_free(applying.links);
    set_aside_close(&applying.aside, applying.root);
    for (size_t i = 0; i < due_locks->len; i++)
        set_lock(applying.root, due_locks->pdata[i]);
    if (!applying.aside.kept)
        text_free(&applying.aside.run_name);
    *applied = (struct applied){applying.aside.run_name, applying.aside.kept,
                                applying.aside.dropped, applying.ran_out_of_room};
    if (!sync_share(&applying))
        return problem_set(problem, applying.sync_error,
                           "cannot write to the share: %s. Detach it, attach it again, and run "
                           "this again",
                           error_text(applying.sync_error));
    return error;
}
