/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Prints what a reader makes of an image, as JSON. Names and values are in base64.
 *
 *   show_tree files IMAGE [EARLIER]   every file; with EARLIER, also the ids that were touched
 *   show_tree count IMAGE             only lists and asks for each status
 *
 * The environment variable FAIL_READ=N makes the disk fail from its Nth read on.
 */
#include <errno.h>
#include <glib.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/readers.h"

enum {
    PIECE = 4096
};

struct image {
    struct disk disk;
    GMappedFile *file;
    const uint8_t *bytes;
    uint64_t reads, bytes_read, failing_read;
};

struct walk {
    struct file_tree *tree;
    GHashTable *folders;
    json_t *entries; /* NULL when only counting */
    uint64_t count;
};

static int read_image(struct disk *disk, void *buffer, size_t length, uint64_t offset)
{
    struct image *image = (struct image *)disk;

    if (offset > disk->size || length > disk->size - offset)
        return -EUCLEAN;
    image->reads++;
    if (image->failing_read && image->reads >= image->failing_read)
        return -ENOLINK;
    image->bytes_read += length;
    memcpy(buffer, image->bytes + offset, length);
    return 0;
}

static struct image load_image(const char *path)
{
    GMappedFile *file = g_mapped_file_new(path, false, NULL);

    if (!file)
        g_error("cannot map %s", path);
    return (struct image){.disk = {read_image, g_mapped_file_get_length(file)},
                          .file = file,
                          .bytes = (const uint8_t *)g_mapped_file_get_contents(file)};
}

static int open_image(struct image *image, const struct earlier_tree *earlier,
                      struct file_tree **tree, struct problem *problem)
{
    if (image->disk.size > 8 && memcmp(image->bytes + 3, "NTFS", 4) == 0)
        return ntfs_tree_open(&image->disk, tree, problem);
    return ext_tree_open(&image->disk, earlier, tree, problem);
}

static json_t *encoded(const void *bytes, size_t length)
{
    g_autofree char *text = g_base64_encode(bytes, length);

    return json_string(text);
}

/* `value`, or the error in its place. */
static json_t *unless(int error, json_t *value)
{
    if (!error)
        return value;
    json_decref(value);
    return json_integer(error);
}

/* In pieces that fit no block. */
static int digest_range(struct file_tree *tree, struct file_ref file, struct byte_range range,
                        GChecksum *digest)
{
    static uint8_t buffer[70001];

    for (uint64_t done = 0; done < range.length;) {
        size_t length = min_u64(sizeof buffer, range.length - done);
        ssize_t got = tree->calls->read(tree, file, buffer, length, range.offset + done);

        if (got != (ssize_t)length)
            return got < 0 ? (int)got : -ENODATA;
        g_checksum_update(digest, buffer, got);
        done += length;
    }
    return 0;
}

/* The stretches of data, and a digest of them with a little of the holes around each. */
static json_t *show_contents(struct file_tree *tree, struct file_ref file, uint64_t size)
{
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_MD5);
    json_t *stretches = json_array();
    struct byte_range data = {0};
    uint8_t beyond;
    int error;

    while (!(error = tree->calls->next_data(tree, file, data.offset + data.length, &data)) &&
           data.length) {
        uint64_t start = excess(data.offset, 100);
        uint64_t end = min_u64(size, data.offset + data.length + 100);

        json_array_append_new(stretches,
                              json_pack("[II]", (json_int_t)data.offset, (json_int_t)data.length));
        if ((error = digest_range(tree, file, (struct byte_range){start, end - start}, digest)))
            break;
    }
    if (!error && tree->calls->read(tree, file, &beyond, 1, size) != 0)
        error = -EFBIG;
    return unless(error, json_pack("[os]", stretches, g_checksum_get_string(digest)));
}

static int add_attribute(void *list, const char *name, const void *value, size_t length)
{
    return json_array_append_new(
        list, json_pack("[oo]", encoded(name, strlen(name)), encoded(value, length)));
}

static int add_id(void *list, uint64_t id)
{
    return json_array_append_new(list, json_integer((json_int_t)id));
}

struct streams {
    struct file_tree *tree;
    uint64_t id;
    json_t *found;
};

static int add_stream(void *context, const char *name, uint64_t size)
{
    struct streams *streams = context;
    struct file_ref stream = {.id = streams->id, .stream = name};

    return json_object_set_new(
        streams->found, name,
        json_pack("[Io]", (json_int_t)size, show_contents(streams->tree, stream, size)));
}

static json_t *show_time(struct timespec time)
{
    return json_pack("[II]", (json_int_t)time.tv_sec, (json_int_t)time.tv_nsec);
}

static json_t *show_status(const struct file_status *status)
{
    return json_pack("{sI sI sI sI sI sI sI sI sI so so so}", "id", (json_int_t)status->id,
                     "generation", (json_int_t)status->generation, "mode", (json_int_t)status->mode,
                     "uid", (json_int_t)status->uid, "gid", (json_int_t)status->gid, "links",
                     (json_int_t)status->links, "device", (json_int_t)status->device, "size",
                     (json_int_t)status->size, "allocated", (json_int_t)status->allocated,
                     "modified", show_time(status->modified), "accessed",
                     show_time(status->accessed), "changed", show_time(status->changed));
}

static int add_entry(void *context, const char *name, uint64_t id, bool is_folder);

static json_t *show_entries(struct walk *walk, uint64_t id, json_t *shown)
{
    json_t *outer = walk->entries, *entries = outer ? json_array() : NULL;
    int error = -ELOOP;

    walk->entries = entries;
    if (g_hash_table_add(walk->folders, GSIZE_TO_POINTER(id)))
        error = walk->tree->calls->list(walk->tree, (struct file_ref){.id = id}, add_entry, walk);
    walk->entries = outer;
    if (error && json_array_size(entries)) {
        json_t *names = json_array();

        for (size_t i = 0; i < json_array_size(entries); i++)
            json_array_append(names, json_array_get(json_array_get(entries, i), 0));
        json_object_set_new(shown, "partial", names);
    }
    return unless(error, entries);
}

static json_t *show_file(struct walk *walk, uint64_t id, bool is_folder)
{
    struct file_tree *tree = walk->tree;
    struct file_ref file = {.id = id};
    struct file_status status;
    json_t *shown, *list;
    int error = tree->calls->stat(tree, file, &status);

    if (error)
        return json_integer(error);
    shown = show_status(&status);
    list = json_array();
    json_object_set_new(shown, "attributes",
                        unless(tree->calls->attributes(tree, file, add_attribute, list), list));
    list = json_array();
    json_object_set_new(shown, "parents",
                        unless(tree->calls->parents(tree, id, add_id, list), list));
    if (tree->calls->streams) {
        struct streams streams = {tree, id, json_object()};

        error = tree->calls->streams(tree, file, add_stream, &streams);
        json_object_set_new(shown, "streams", unless(error, streams.found));
    }
    if (is_folder)
        json_object_set_new(shown, "entries", show_entries(walk, id, shown));
    else
        json_object_set_new(shown, "contents", show_contents(tree, file, status.size));
    return shown;
}

static int add_entry(void *context, const char *name, uint64_t id, bool is_folder)
{
    struct walk *walk = context;
    struct file_status status;

    if (walk->entries) {
        json_t *file = show_file(walk, id, is_folder);

        return json_array_append_new(walk->entries,
                                     json_pack("[oo]", encoded(name, strlen(name)), file));
    }
    walk->count += walk->tree->calls->stat(walk->tree, (struct file_ref){.id = id}, &status) == 0;
    if (is_folder)
        json_decref(show_entries(walk, id, NULL));
    return 0;
}

static void show_files(struct file_tree *tree, bool only_count, json_t *shown)
{
    g_autoptr(GHashTable) folders = g_hash_table_new(NULL, NULL);
    struct walk walk = {tree, folders, only_count ? NULL : shown, 0};

    if (only_count) {
        add_entry(&walk, "", tree->root, true);
        json_object_set_new(shown, "count", json_integer((json_int_t)walk.count));
    } else {
        json_object_set_new(shown, "root", show_file(&walk, tree->root, true));
    }
}

/* Which of the lowest ids are files. */
static json_t *show_ids(struct file_tree *tree)
{
    json_t *ids = json_array();
    struct file_status status;

    for (uint64_t id = 0; id < 4096; id++)
        if (tree->calls->stat(tree, (struct file_ref){.id = id}, &status) != -ENOENT)
            add_id(ids, id);
    return ids;
}

static GArray *differences(const struct image *one, const struct image *other)
{
    GArray *ranges = g_array_new(false, false, sizeof(struct byte_range));
    uint64_t size = min_u64(one->disk.size, other->disk.size);

    for (struct byte_range piece = {0, PIECE}; piece.offset + PIECE <= size; piece.offset += PIECE)
        if (memcmp(one->bytes + piece.offset, other->bytes + piece.offset, PIECE) != 0)
            g_array_append_val(ranges, piece);
    return ranges;
}

static json_t *show_image(struct image *image, const struct earlier_tree *earlier, bool only_count)
{
    struct problem problem;
    struct file_tree *tree;
    json_t *shown;
    int error = open_image(image, earlier, &tree, &problem);

    if (error)
        return json_pack("{si ss}", "error", error, "problem", problem.text);
    shown = json_pack("{ss sI sI}", "kind", tree->kind, "population", (json_int_t)tree->population,
                      "bytes_to_open", (json_int_t)image->bytes_read);
    if (earlier) {
        json_t *ids = json_array();

        error = tree->calls->touched(tree, earlier->tree, earlier->changed, earlier->count, add_id,
                                     ids);
        json_object_set_new(shown, "touched", unless(error, ids));
    }
    show_files(tree, only_count, shown);
    json_object_set_new(shown, "reads", json_integer((json_int_t)image->reads));
    json_object_set_new(shown, "ids", show_ids(tree));
    tree->calls->close(tree);
    return shown;
}

static json_t *show_after(struct image *image, const char *earlier_path)
{
    struct image old = load_image(earlier_path);
    g_autoptr(GArray) ranges = differences(image, &old);
    struct earlier_tree earlier = {.changed = (void *)ranges->data, .count = ranges->len};
    struct problem problem;
    json_t *shown;

    if (open_image(&old, NULL, &earlier.tree, &problem))
        g_error("%s", problem.text);
    shown = show_image(image, &earlier, false);
    earlier.tree->calls->close(earlier.tree);
    g_mapped_file_unref(old.file);
    return shown;
}

int main(int argc, char **argv)
{
    const char *failing = getenv("FAIL_READ");
    struct image image;
    json_t *shown;

    if (argc < 3)
        return 2;
    image = load_image(argv[2]);
    image.failing_read = failing ? strtoull(failing, NULL, 10) : 0;
    shown = argc > 3 ? show_after(&image, argv[3])
                     : show_image(&image, NULL, g_str_equal(argv[1], "count"));
    json_dumpf(shown, stdout, JSON_COMPACT);
    json_decref(shown);
    g_mapped_file_unref(image.file);
    return 0;
}
