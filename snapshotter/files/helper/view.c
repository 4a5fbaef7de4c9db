/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/helper/view.h"

#include "common/escape.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "snapshotter/detect/partitions.h"
#include "snapshotter/files/formats/examine.h"
#include "snapshotter/files/helper/parent.h"

#include <errno.h>

#define RANGES_MAX 2000000

static int read_for_probe(void *context, uint8_t *buffer, size_t length, uint64_t offset,
                          struct problem *problem)
{
    struct snapshot_disk *disk = context;
    const size_t within = offset < disk->full_size ? MIN(length, disk->full_size - offset) : 0;
    const int error = within ? disk->disk.read(&disk->disk, buffer, within, offset) : 0;
    memset(buffer + within, 0, length - within);
    return error ? problem_set(problem, error, "%s", disk->problem.text) : 0;
}

static bool is_readable(const struct partition *part)
{
    return part->content == CONTENT_EXT || part->content == CONTENT_NTFS;
}

/* Counted from 1, in their order on the disk. */
static unsigned number_of(const struct partitions *partitions, const struct partition *part)
{
    unsigned number = 0;
    for (unsigned i = 0; i < partitions->count; i++)
        number += partitions->parts[i].offset <= part->offset;
    return number;
}

static int refuse_content(const char *name, enum content content, struct problem *problem)
{
    const char *what = content == CONTENT_XFS       ? "XFS"
                       : content == CONTENT_UNKNOWN ? "no filesystem that is known"
                                                    : "data that its client encrypts";
    return problem_set(problem, -EMEDIUMTYPE,
                       "%s holds %s, and only ext2, ext3, ext4 and NTFS can be read without a "
                       "mount. Attach the snapshot, or use `redoubt restore` on the file server",
                       name, what);
}

/* The largest speaks for the disk: a small one beside it is for booting or recovery. */
static int choose_part(struct snapshot_disk *disk, uint64_t wanted, enum content *content,
                       struct problem *problem)
{
    const struct reader reader = {.context = disk, .read = read_for_probe, .size = disk->full_size};
    struct partitions partitions;
    const int error = partitions_probe(&reader, &partitions, problem);
    for (unsigned i = 0; !error && i < partitions.count; i++) {
        const struct partition *part = &partitions.parts[i];
        if (wanted && number_of(&partitions, part) != wanted)
            continue;
        disk->start = part->offset;
        disk->disk.size = part->length;
        *content = part->content;
        return is_readable(part) ? 0 : refuse_content(disk->name, part->content, problem);
    }
    return error ? error
                 : problem_set(problem, -EINVAL, "%s has %u partition%s; --partition counts from 1",
                               disk->name, partitions.count, partitions.count == 1 ? "" : "s");
}

static void add_ranges(struct snapshot_view *view, const json_t *extents)
{
    const uint64_t start = view->disk.start, end = start + view->disk.disk.size;
    for (size_t i = 0; i < json_array_size(extents); i++) {
        const json_t *extent = json_array_get(extents, i);
        const uint64_t offset = member_number(extent, "offset");
        const uint64_t length = member_number(extent, "length");
        const uint64_t from = MAX(offset, start), to = MIN(offset + length, end);
        const struct byte_range range = {from - start, to - from};
        if (strcmp(member_text(extent, "change"), "removed") != 0)
            view->written_bytes += length;
        if (from < to)
            g_array_append_val(view->changed, range);
    }
}

/* Without them all is compared, which is only slower. */
static void load_ranges(struct snapshot_view *view, const struct snapshot_view *earlier)
{
    if (!earlier || earlier->disk.start != view->disk.start)
        return;
    view->changed = g_array_new(false, false, sizeof(struct byte_range));
    uint64_t offset = 0;
    do {
        json_t *page = NULL;
        const int error = parent_diff(earlier->disk.name, view->disk.name, offset, &page, NULL);
        add_ranges(view, json_object_get(page, "extents"));
        offset = member_number(page, "next_offset");
        json_decref(page);
        if (error || view->changed->len > RANGES_MAX)
            g_array_unref(g_steal_pointer(&view->changed));
    } while (offset && view->changed);
}

static int open_tree(struct snapshot_view *view, enum content content,
                     const struct snapshot_view *earlier, struct problem *problem)
{
    struct earlier_tree known = {0};
    struct problem cause = {""};
    if (view->changed)
        known = (struct earlier_tree){earlier->tree, (const struct byte_range *)view->changed->data,
                                      view->changed->len};
    const int error =
        content == CONTENT_NTFS
            ? ntfs_tree_open(&view->disk.disk, &view->tree, &cause)
            : ext_tree_open(&view->disk.disk, known.tree ? &known : NULL, &view->tree, &cause);
    if (error && view->disk.failure)
        return view_explain(view, view->disk.failure, "", problem);
    return error ? problem_set(problem, -EUCLEAN, "%s: %s", view->disk.name, cause.text) : 0;
}

int view_open(const json_t *snapshot, struct snapshot_view *earlier, struct snapshot_view **opened,
              struct problem *problem)
{
    struct snapshot_view *view = g_new0(struct snapshot_view, 1);
    enum content content = CONTENT_UNKNOWN;
    view->generation = member_number(snapshot, "generation");
    view->time_ms = member_number(snapshot, "time_ms");
    snapshot_disk_open(&view->disk, member_text(snapshot, "name"), member_number(snapshot, "size"));
    int error = choose_part(&view->disk, member_number(snapshot, "partition"), &content, problem);
    if (!error) {
        load_ranges(view, earlier);
        if (earlier && view->changed)
            snapshot_disk_link(&view->disk, &earlier->disk,
                               (struct range_list){(const struct byte_range *)view->changed->data,
                                                   view->changed->len});
        error = open_tree(view, content, earlier, problem);
    }
    if (error)
        view_close(g_steal_pointer(&view));
    *opened = view;
    return error;
}

void view_close(struct snapshot_view *view)
{
    if (!view)
        return;
    if (view->tree)
        view->tree->calls->close(view->tree);
    if (view->changed)
        g_array_unref(view->changed);
    snapshot_disk_close(&view->disk);
    g_free(view);
}

int view_scope(const struct snapshot_view *old, const struct snapshot_view *new, bool in_a_hurry,
               struct scope *scope)
{
    *scope = (struct scope){0};
    if (!new->changed || (new->tree->may_be_torn && !in_a_hurry))
        return 0;
    return scope_find(old->tree, new->tree, (const struct byte_range *)new->changed->data,
                      new->changed->len, parent_hints(), scope);
}

int view_explain(const struct snapshot_view *view, int error, const char *path,
                 struct problem *problem)
{
    AUTO_FREE char *shown = escape_name(*path ? path : "/");
    const char *name = view->disk.name;
    if (snapshot_disk_is_gone(&view->disk))
        return problem_set(problem, -ESTALE, "%s was deleted while it was read; choose another",
                           name);
    if (error == -ENOENT)
        return problem_set(problem, error,
                           "%s has no '%s'; `redoubt files find` searches all snapshots", name,
                           shown);
    if (error && error == view->disk.failure)
        return problem_set(problem, error, "%s", view->disk.problem.text);
    if (error == -EUCLEAN)
        return problem_set(problem, error, "'%s' is corrupt in %s; try an earlier snapshot", shown,
                           name);
    return error ? problem_set(problem, error,
                               "cannot read '%s' in %s: %s. Attach the snapshot instead", shown,
                               name, error_text(error))
                 : 0;
}

struct tree_file {
    struct file_tree *tree;
    struct file_ref file;
};

static ssize_t read_tree_file(void *context, void *buffer, size_t length, uint64_t offset)
{
    const struct tree_file *source = context;
    return source->tree->calls->read(source->tree, source->file, buffer, length, offset);
}

int examine_in_tree(void *unused, struct file_tree *tree, struct file_ref file, uint64_t size,
                    uint64_t effort, struct condition *condition, uint64_t *spent)
{
    struct tree_file source = {tree, file};
    (void)unused;
    *condition = examine(&(struct specimen){&source, read_tree_file, size}, effort, spent);
    return 0;
}
