/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads files that are picked by chance, until there are no more or the parent has had enough. */
#include "common/members.h"
#include "snapshotter/files/helper/operations.h"
#include "snapshotter/files/helper/parent.h"
#include "snapshotter/files/helper/view.h"
#include "snapshotter/files/trees/file_walk.h"

#include <errno.h>
#include <sys/stat.h>

/* One film must not use up a whole test, so of a larger file only a few pieces are read. */
#define WHOLE_BYTES_MAX ((uint64_t)4 << 20)
#define PIECE_BYTES ((size_t)256 << 10)
#define PIECES 4
#define EFFORT ((uint64_t)16 << 20)

/* Folders are listed only when chance leads into them: a share may have millions of files. */
struct candidate {
    uint64_t id;
    GPtrArray *untried; /* of candidate; NULL unless it is a folder that has been listed */
};

struct spot_check {
    struct file_tree *tree;
    GRand *chance;
    GHashTable *seen;
};

static void candidate_free(void *pointer)
{
    struct candidate *candidate = pointer;
    if (candidate->untried)
        g_ptr_array_unref(candidate->untried);
    g_free(candidate);
}

static int add_candidate(void *untried, const char *name, uint64_t id, bool is_folder)
{
    struct candidate *candidate = g_new0(struct candidate, 1);
    (void)name;
    (void)is_folder;
    candidate->id = id;
    g_ptr_array_add(untried, candidate);
    return 0;
}

static int read_piece(struct file_tree *tree, struct file_ref file, uint64_t size, uint64_t offset)
{
    static uint8_t buffer[PIECE_BYTES];
    const size_t length = MIN(PIECE_BYTES, size - offset);
    const ssize_t got = tree->calls->read(tree, file, buffer, length, offset);
    return got < 0 ? (int)got : (size_t)got == length ? 0 : -EUCLEAN;
}

static int read_file(struct spot_check *check, struct file_ref file, uint64_t size)
{
    const bool whole = size <= WHOLE_BYTES_MAX;
    struct condition condition = {.kind = CONDITION_PLAIN};
    uint64_t spent = 0;
    int error = 0;
    for (uint64_t at = 0; whole && !error && at < size; at += PIECE_BYTES)
        error = read_piece(check->tree, file, size, at);
    for (unsigned i = 0; !whole && !error && i < PIECES; i++) {
        const double place = (i + g_rand_double(check->chance)) / PIECES;
        error = read_piece(check->tree, file, size,
                           (uint64_t)(place * (double)(MIN(size, INT64_MAX) - PIECE_BYTES)));
    }
    if (!error && whole)
        error = examine_in_tree(NULL, check->tree, file, size, EFFORT, &condition, &spent);
    if (!error)
        parent_emit(json_pack("{s:b, s:b, s:b}", "file", true, "whole", whole, "valid",
                              condition.kind == CONDITION_VALID));
    return error;
}

static int look_at(struct spot_check *check, struct candidate *candidate)
{
    const struct file_ref file = {.id = candidate->id, .path = ""};
    struct file_tree *tree = check->tree;
    struct file_status status;
    if (!id_set_add(check->seen, candidate->id))
        return 0;
    int error = tree->calls->stat(tree, file, &status);
    if (!error && S_ISDIR(status.mode)) {
        candidate->untried = g_ptr_array_new_with_free_func(candidate_free);
        error = tree->calls->list(tree, file, add_candidate, candidate->untried);
    } else if (!error && S_ISREG(status.mode) && status.size) {
        error = read_file(check, file, status.size);
    }
    if (!tree_error_is_local(error))
        return error;
    parent_emit(json_pack("{s:b}", "unreadable", true));
    return 0;
}

static bool is_spent(const struct candidate *candidate)
{
    return !candidate->untried || candidate->untried->len == 0;
}

/* Goes down from `folder` by chance, to one thing that has not been tried. */
static int try_one(struct spot_check *check, struct candidate *folder, unsigned depth)
{
    GPtrArray *untried = folder->untried;
    const unsigned place = (unsigned)g_rand_int_range(check->chance, 0, (int)untried->len);
    struct candidate *candidate = g_ptr_array_index(untried, place);
    int error = candidate->untried || depth > TREE_PATH_MAX / 2 ? 0 : look_at(check, candidate);
    if (!error && !is_spent(candidate))
        error = try_one(check, candidate, depth + 1);
    if (is_spent(candidate))
        g_ptr_array_remove_index_fast(untried, place);
    return error;
}

int run_spot_check(struct task *task)
{
    struct snapshot_view *view;
    int error = view_open(json_object_get(task->arguments, "snapshot"), NULL, &view, task->problem);
    if (error)
        return error;
    parent_emit(json_pack("{s:b}", "opened", true));
    snapshot_disk_forget(&view->disk);

    g_autoptr(GRand) chance = g_rand_new_with_seed((guint32)member_number(task->arguments, "seed"));
    g_autoptr(GHashTable) seen = id_set_new();
    struct spot_check check = {view->tree, chance, seen};
    struct candidate *root = g_new0(struct candidate, 1);
    root->id = view->tree->root;
    error = look_at(&check, root);
    while (!error && !is_spent(root))
        error = try_one(&check, root, 0);
    candidate_free(root);
    error = view_explain(view, error, "", task->problem);
    view_close(view);
    return error;
}
