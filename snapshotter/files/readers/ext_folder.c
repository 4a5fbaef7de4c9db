/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The entries of folders. They are stored in the order of a hash and given in that of their inodes,
 * so that a caller who asks for the status of each reads the table of inodes once, front to back.
 */
#include <errno.h>
#include <sys/stat.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/ext.h"

enum {
    ENTRY_HEADER_BYTES = 8,
    PARENT_BYTES = 4, /* with which a folder within its inode begins */
    /* For all listings under way. Beyond it, entries are sorted and given in parts. */
    MAX_LISTED_BYTES = 48 << 20,
    FOUND = 1,
};

/* What Linux allows without the feature large_dir: some 50 million entries. */
#define MAX_FOLDER_BYTES ((uint64_t)2 << 30)

struct entry {
    uint32_t inode;
    uint8_t type, name_length;
    const char *name; /* not terminated */
};

typedef int entry_taker(void *context, const struct entry *entry);

struct listing {
    struct ext_tree *ext;
    entry_visitor *visit;
    void *context;
    GArray *keys;   /* uint64_t: the inode in the upper half, the place in `names` in the lower */
    GString *names; /* for each entry its type, its name and a NUL */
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
        struct entry entry;
        int result;

        if (size - at < ENTRY_HEADER_BYTES)
            return -EUCLEAN;
        entry = (struct entry){get_le32(record), has_types ? record[7] : EXT2_FT_UNKNOWN, record[6],
                               (const char *)record + ENTRY_HEADER_BYTES};
        length = record_length(ext, record);
        if (length % 4 || length < (size_t)ENTRY_HEADER_BYTES + entry.name_length ||
            length > size - at)
            return -EUCLEAN;
        if (!entry.inode)
            continue;
        if (entry.inode > ext->fs->super->s_inodes_count || !entry.name_length ||
            memchr(entry.name, 0, entry.name_length))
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
        result = take(context, &(struct entry){get_le32(data->data), EXT2_FT_DIR, 2, ".."});
    if (!result)
        result = parse_entries(ext, data->data + PARENT_BYTES, EXT_INODE_DATA_BYTES - PARENT_BYTES,
                               take, context);
    if (!result)
        result = parse_entries(ext, data->data + EXT_INODE_DATA_BYTES,
                               data->len - EXT_INODE_DATA_BYTES, take, context);
    return result;
}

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

static int walk(struct ext_tree *ext, const struct ext_file *folder, entry_taker *take,
                void *context)
{
    return folder->inode.i_flags & EXT4_INLINE_DATA_FL ? walk_inline(ext, folder, take, context)
                                                       : walk_blocks(ext, folder, take, context);
}

static bool is_named(const struct entry *entry, const char *name)
{
    return entry->name_length == strlen(name) && memcmp(entry->name, name, strlen(name)) == 0;
}

/* A radix sort by inode. It needs no call for each comparison, as qsort does. */
static void sort_keys(uint64_t *keys, size_t count)
{
    g_autofree uint64_t *spare = g_new(uint64_t, count);
    uint64_t *from = keys, *to = spare;

    for (unsigned shift = 32; shift < 64; shift += 8) {
        uint32_t places[257] = {0};
        uint64_t *emptied = from;

        for (size_t i = 0; i < count; i++)
            places[(from[i] >> shift & 255) + 1]++;
        for (size_t digit = 1; digit < 256; digit++)
            places[digit] += places[digit - 1];
        for (size_t i = 0; i < count; i++)
            to[places[from[i] >> shift & 255]++] = from[i];
        from = to;
        to = emptied;
    }
}

static int give_entry(struct listing *listing, uint64_t key)
{
    const char *stored = listing->names->str + (uint32_t)key;
    bool is_folder = stored[0] == EXT2_FT_DIR;
    uint64_t id = key >> 32;

    if (stored[0] == EXT2_FT_UNKNOWN) {
        struct ext_file file;
        int error = ext_find_file(listing->ext, (struct file_ref){.id = id}, &file);

        /* One bad inode must not hide the others. Its own status will tell. */
        if (error && error != -ENOENT && error != -EUCLEAN)
            return error;
        is_folder = !error && S_ISDIR(file.inode.i_mode);
    }
    return listing->visit(listing->context, stored + 1, id, is_folder);
}

static void forget_entries(struct listing *listing)
{
    listing->ext->listed_bytes -= listing->keys->len * sizeof(uint64_t) + listing->names->len;
    g_array_set_size(listing->keys, 0);
    g_string_truncate(listing->names, 0);
}

static int give_entries(struct listing *listing)
{
    uint64_t *keys = (uint64_t *)(void *)listing->keys->data;
    int result = 0;

    if (listing->keys->len > 1)
        sort_keys(keys, listing->keys->len);
    for (guint i = 0; !result && i < listing->keys->len; i++)
        result = give_entry(listing, keys[i]);
    forget_entries(listing);
    return result;
}

static int keep_entry(void *context, const struct entry *entry)
{
    struct listing *listing = context;
    uint64_t key = (uint64_t)entry->inode << 32 | listing->names->len;

    if (is_named(entry, ".") || is_named(entry, "..") || ext_is_own(listing->ext, entry->inode))
        return 0;
    g_array_append_val(listing->keys, key);
    g_string_append_c(listing->names, (char)entry->type);
    g_string_append_len(listing->names, entry->name, entry->name_length);
    g_string_append_c(listing->names, 0);
    listing->ext->listed_bytes += sizeof key + entry->name_length + 2;
    return listing->ext->listed_bytes > MAX_LISTED_BYTES ? give_entries(listing) : 0;
}

int ext_list(struct tree *tree, struct file_ref ref, entry_visitor *visit, void *context)
{
    struct listing listing = {.ext = ext_of(tree), .visit = visit, .context = context};
    struct ext_file folder;
    int result = ext_find_file(listing.ext, ref, &folder);

    if (result)
        return result;
    if (!S_ISDIR(folder.inode.i_mode))
        return -ENOTDIR;
    if (folder.inode.i_flags & EXT4_ENCRYPT_FL)
        return -ENOTSUP;
    listing.keys = g_array_new(false, false, sizeof(uint64_t));
    listing.names = g_string_new(NULL);
    result = walk(listing.ext, &folder, keep_entry, &listing);
    if (!result)
        result = give_entries(&listing);
    forget_entries(&listing);
    g_array_unref(listing.keys);
    g_string_free(listing.names, true);
    return result;
}

static int take_parent(void *context, const struct entry *entry)
{
    if (is_named(entry, "."))
        return 0;
    *(uint32_t *)context = entry->inode;
    return is_named(entry, "..") ? FOUND : -EUCLEAN;
}

int ext_parents(struct tree *tree, uint64_t id, id_visitor *visit, void *context)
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
