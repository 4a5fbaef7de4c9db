/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Real images of ext and NTFS with any bytes changed, under every call of a tree. The first byte of
 * the input picks an image. Each edit after it picks one of the sectors that a reader looks at, a
 * place in it and a value.
 */
#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/readers.h"

enum {
    SECTOR = 512,
    EDIT_BYTES = 5,
    MAX_EDITS = 64,
    MAX_FILES = 120,
    MAX_STRETCHES = 4,
};

struct image {
    struct disk disk;
    uint8_t *bytes;
    GArray *sectors; /* uint32_t: those that were read; NULL if they are not noted */
    bool is_ntfs;
};

struct subject {
    struct image whole, edited;
    struct file_tree *tree; /* of the whole one */
    GArray *sectors;
};

struct walk {
    struct file_tree *tree;
    uint64_t id;
    unsigned files;
};

static const char *const KINDS[] = {"ext3", "ext4", "ntfs"};
static struct subject subjects[G_N_ELEMENTS(KINDS)];

/* libntfs-3g loses a file's further records when it finds the file corrupt while opening it. */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void)
{
    return "leak:libntfs-3g";
}

static int read_image(struct disk *disk, void *buffer, size_t length, uint64_t offset)
{
    struct image *image = (struct image *)disk;

    if (offset > disk->size || length > disk->size - offset)
        return -EUCLEAN;
    memcpy(buffer, image->bytes + offset, length);
    /* Longer reads are of NTFS's table of capitals. */
    if (image->sectors && length <= 65536)
        for (uint32_t sector = offset / SECTOR; sector * SECTOR < offset + length; sector++)
            if (!all_zero(image->bytes + sector * SECTOR, SECTOR))
                g_array_append_val(image->sectors, sector);
    return 0;
}

static int open_image(struct image *image, const struct earlier_tree *earlier,
                      struct file_tree **tree)
{
    return image->is_ntfs ? ntfs_tree_open(&image->disk, tree, NULL)
                          : ext_tree_open(&image->disk, earlier, tree, NULL);
}

static void read_contents(struct file_tree *tree, struct file_ref file)
{
    uint8_t buffer[1500];
    struct byte_range data;
    uint64_t at = 0;

    tree->calls->read(tree, file, buffer, sizeof buffer, 0);
    for (int i = 0; i < MAX_STRETCHES && !tree->calls->next_data(tree, file, at, &data); i++) {
        if (!data.length)
            return;
        if (data.offset < at || data.offset + data.length < data.offset)
            abort();
        at = data.offset + data.length;
        if (tree->calls->read(tree, file, buffer, sizeof buffer, at - 1) == 0)
            abort();
    }
}

static int visit_attribute(void *context, const char *name, const void *value, size_t length)
{
    (void)context;
    g_free(g_strdup(name));
    g_free(g_memdup2(value, length));
    return 0;
}

static int visit_stream(void *context, const char *name, uint64_t size)
{
    struct walk *walk = context;

    (void)size;
    read_contents(walk->tree, (struct file_ref){.id = walk->id, .stream = name});
    return 0;
}

static int visit_id(void *context, uint64_t id)
{
    struct walk *walk = context;
    struct file_status status;

    walk->tree->calls->stat(walk->tree, (struct file_ref){.id = id}, &status);
    return ++walk->files > MAX_FILES;
}

static int visit_entry(void *context, const char *name, uint64_t id, bool is_folder)
{
    struct walk *walk = context;
    struct file_tree *tree = walk->tree;
    struct file_ref file = {.id = id};

    (void)is_folder;
    if (!name[0] || g_str_equal(name, ".") || g_str_equal(name, ".."))
        abort();
    if (visit_id(walk, id))
        return 1;
    walk->id = id;
    read_contents(tree, file);
    tree->calls->attributes(tree, file, visit_attribute, NULL);
    tree->calls->parents(tree, id, visit_id, walk);
    if (tree->calls->streams)
        tree->calls->streams(tree, file, visit_stream, walk);
    tree->calls->list(tree, file, visit_entry, walk);
    return 0;
}

static int compare_sectors(gconstpointer one, gconstpointer other)
{
    uint32_t a = *(const uint32_t *)one, b = *(const uint32_t *)other;

    return (a > b) - (a < b);
}

static void sort_uniquely(GArray *sectors)
{
    g_array_sort(sectors, compare_sectors);
    for (guint i = sectors->len; i > 1; i--)
        if (g_array_index(sectors, uint32_t, i - 1) == g_array_index(sectors, uint32_t, i - 2))
            g_array_remove_index(sectors, i - 1);
}

static struct image make_image(const char *kind)
{
    const char *source = getenv("REDOUBT_SOURCE");
    g_autofree char *maker =
        g_build_filename(source ? source : "../../..", "tests/fuzz/make-image", NULL);
    g_autofree char *path = NULL;
    int status;
    char *bytes;
    gsize size;

    close(g_file_open_tmp(NULL, &path, NULL));
    if (!g_spawn_sync(NULL, (char *[]){maker, (char *)kind, path, NULL}, NULL, G_SPAWN_DEFAULT,
                      NULL, NULL, NULL, NULL, &status, NULL) ||
        status || !g_file_get_contents(path, &bytes, &size, NULL))
        g_error("%s made no image; set REDOUBT_SOURCE to the top of the source", maker);
    unlink(path);
    return (struct image){{read_image, size}, (uint8_t *)bytes, NULL, g_str_equal(kind, "ntfs")};
}

static void prepare(struct subject *subject, const char *kind)
{
    subject->edited = subject->whole = make_image(kind);
    subject->edited.bytes = g_memdup2(subject->whole.bytes, subject->whole.disk.size);
    subject->whole.sectors = g_array_new(false, false, sizeof(uint32_t));
    if (open_image(&subject->whole, NULL, &subject->tree))
        abort();
    visit_entry(&(struct walk){.tree = subject->tree}, "root", subject->tree->root, true);
    subject->sectors = g_steal_pointer(&subject->whole.sectors);
    sort_uniquely(subject->sectors);
}

static void examine(struct subject *subject, const struct byte_range *ranges, size_t count)
{
    struct earlier_tree earlier = {subject->tree, ranges, count};
    struct file_tree *tree;

    if (open_image(&subject->edited, &earlier, &tree))
        return;
    visit_entry(&(struct walk){.tree = tree}, "root", tree->root, true);
    tree->calls->touched(tree, subject->tree, ranges, count, visit_id,
                         &(struct walk){.tree = tree});
    subject->tree->calls->touched(subject->tree, tree, ranges, count, visit_id,
                                  &(struct walk){.tree = tree});
    tree->calls->close(tree);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t kind = size ? data[0] % G_N_ELEMENTS(KINDS) : 0;
    g_autoptr(GArray) edited = g_array_new(false, false, sizeof(uint32_t));
    struct subject *subject = &subjects[kind];
    struct byte_range ranges[MAX_EDITS];

    if (!subject->tree)
        prepare(subject, KINDS[kind]);
    for (size_t at = 1; at + EDIT_BYTES <= size && edited->len < MAX_EDITS; at += EDIT_BYTES) {
        uint32_t sector =
            g_array_index(subject->sectors, uint32_t, get_le16(data + at) % subject->sectors->len);

        subject->edited.bytes[sector * SECTOR + get_le16(data + at + 2) % SECTOR] = data[at + 4];
        g_array_append_val(edited, sector);
    }
    sort_uniquely(edited);
    for (guint i = 0; i < edited->len; i++)
        ranges[i] = (struct byte_range){g_array_index(edited, uint32_t, i) * SECTOR, SECTOR};
    examine(subject, ranges, edited->len);
    for (guint i = 0; i < edited->len; i++)
        memcpy(subject->edited.bytes + ranges[i].offset, subject->whole.bytes + ranges[i].offset,
               SECTOR);
    return 0;
}
