/* SPDX-License-Identifier: BSD-3-Clause */
/* The entries of folders. */
#include <errno.h>
#include <sys/stat.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/ext.h"
#include "snapshotter/files/readers/listing.h"

enum {
    ENTRY_HEADER_BYTES = 8,
    PARENT_BYTES = 4, /* with which a folder within its inode begins */
    FOUND = 1,
};

/* What Linux allows without the feature large_dir: some 50 million entries. */
#define MAX_FOLDER_BYTES ((uint64_t)2 << 30)

struct ext_entry {
    uint32_t inode;
    uint8_t type, name_length;
    const char *name; /* not terminated */
};

typedef int entry_taker(void *context, const struct ext_entry *entry);

struct ext_folder_visit {
    struct ext_tree *ext;
    struct folder_listing listing;
    entry_visitor *visit;
    void *context;
};

static size_t record_length(const struct ext_tree *ext, const uint8_t *record)
{
    size_t length = get_le16(record + 4);

    /* The one length that does not fit in 16 bits. */
    if (ext->block_size == 65536 && (length == 0 || length == 65535))
        return 65536;
    return length;
}

static int parse_entries(const struct ext_tree *ext, const uint8_t *bytes, size_t size,
                         entry_taker *take, void *context)
{
    bool has_types = ext2fs_has_feature_filetype(ext->fs->super);

    for (size_t at = 0, length; at < size; at += length) {
        const uint8_t *record = bytes + at;
        struct ext_entry entry;
        int result;

        if (size - at < ENTRY_HEADER_BYTES)
            return -EUCLEAN;
        entry = (struct ext_entry){get_le32(record), has_types ? record[7] : EXT2_FT_UNKNOWN,
                                   record[6], (const char *)record + ENTRY_HEADER_BYTES};
        length = record_length(ext, record);
        if (length % 4 || length < (size_t)ENTRY_HEADER_BYTES + entry.name_length ||
            length > size - at)
            return -EUCLEAN;
        if (!entry.inode)
            continue;
        if (entry.inode > ext->fs->super->s_inodes_count)
            return -EUCLEAN;
        if ((result = take(context, &entry)))
            return result;
    }
    return 0;
}

static int walk_inline(struct ext_tree *ext, const struct ext_file *folder, entry_taker *take,
                       void *context)
{
    g_autoptr(GByteArray) data = g_byte_array_new();
    int result = ext_inline_data(ext, folder, data);

    if (!result)
        result = take(context, &(struct ext_entry){get_le32(data->data), EXT2_FT_DIR, 2, ".."});
    if (!result)
        result = parse_entries(ext, data->data + PARENT_BYTES, EXT_INODE_DATA_BYTES - PARENT_BYTES,
                               take, context);
    if (!result)
        result = parse_entries(ext, data->data + EXT_INODE_DATA_BYTES,
                               data->len - EXT_INODE_DATA_BYTES, take, context);
    return result;
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not follow g_autofree
/* The blocks of a hashed folder's index pass for empty entries. */
static int walk_blocks(struct ext_tree *ext, const struct ext_file *folder, entry_taker *take,
                       void *context)
{
    g_autofree uint8_t *bytes = g_malloc(ext->block_size);
    uint64_t count = divide_up(folder->size, ext->block_size);
    struct ext_run run;

    if (!count || folder->size > ext->disk->size)
        return -EUCLEAN;
    if (folder->size > MAX_FOLDER_BYTES)
        return -ENOTSUP;
    for (uint64_t index = 0; index < count; index += run.block ? 1 : run.length) {
        int result = ext_map(ext, folder, index, &run);

        if (result)
            return result;
        if (!run.block)
            continue;
        if ((result = ext_read_block(ext, run.block, bytes)))
            return result;
        if (!ext2fs_dir_block_csum_verify(ext->fs, folder->number, (void *)bytes))
            return -EUCLEAN;
        if ((result = parse_entries(ext, bytes, ext->block_size, take, context)))
            return result;
    }
    return 0;
}
// NOLINTEND(clang-analyzer-unix.Malloc)

static int walk(struct ext_tree *ext, const struct ext_file *folder, entry_taker *take,
                void *context)
{
    return folder->inode.i_flags & EXT4_INLINE_DATA_FL ? walk_inline(ext, folder, take, context)
                                                       : walk_blocks(ext, folder, take, context);
}

static bool is_named(const struct ext_entry *entry, const char *name)
{
    return entry->name_length == strlen(name) && memcmp(entry->name, name, strlen(name)) == 0;
}

static int give_entry(void *context, const char *name, uint32_t id, uint16_t type)
{
    struct ext_folder_visit *visit = context;
    bool is_folder = type == EXT2_FT_DIR;

    if (type == EXT2_FT_UNKNOWN) {
        struct ext_file file;
        int error = ext_find_file(visit->ext, (struct file_ref){.id = id}, &file);

        /* One bad inode must not hide the others. Its own status will tell. */
        if (error && error != -ENOENT && error != -EUCLEAN)
            return error;
        is_folder = !error && S_ISDIR(file.inode.i_mode);
    }
    return visit->visit(visit->context, name, id, is_folder);
}

static int keep_entry(void *context, const struct ext_entry *entry)
{
    struct ext_folder_visit *visit = context;

    if (ext_is_own(visit->ext, entry->inode))
        return 0;
    return listing_add(&visit->listing, entry->name, entry->name_length, entry->inode, entry->type);
}

int ext_list(struct file_tree *tree, struct file_ref ref, entry_visitor *visit, void *context)
{
    struct ext_folder_visit state = {.ext = ext_of(tree), .visit = visit, .context = context};
    struct ext_file folder;
    int error = ext_find_file(state.ext, ref, &folder);

    if (error)
        return error;
    if (!S_ISDIR(folder.inode.i_mode))
        return -ENOTDIR;
    if (folder.inode.i_flags & EXT4_ENCRYPT_FL)
        return -ENOTSUP;
    state.listing = listing_start(give_entry, &state);
    return listing_finish(&state.listing, walk(state.ext, &folder, keep_entry, &state));
}

static int take_parent(void *context, const struct ext_entry *entry)
{
    if (is_named(entry, "."))
        return 0;
    *(uint32_t *)context = entry->inode;
    return is_named(entry, "..") ? FOUND : -EUCLEAN;
}

int ext_parents(struct file_tree *tree, uint64_t id, id_visitor *visit, void *context)
{
    struct ext_file folder;
    uint32_t parent = 0;
    int result = ext_find_file(ext_of(tree), (struct file_ref){.id = id}, &folder);

    if (result || id == tree->root)
        return result;
    if (!S_ISDIR(folder.inode.i_mode))
        return -ENOTSUP;
    result = walk(ext_of(tree), &folder, take_parent, &parent);
    if (result != FOUND)
        return result ? result : -EUCLEAN;
    return visit(context, parent);
}
