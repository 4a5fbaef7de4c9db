/* SPDX-License-Identifier: BSD-3-Clause */
/* The contents of files and symbolic links, and their holes. */
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/ext.h"

/* For one call of next_data. A forged map can have billions of runs in a few blocks. */
enum {
    MAX_RUNS = 1 << 18
};

static int find_contents(struct ext_tree *ext, struct file_ref ref, struct ext_file *file)
{
    int error = ext_find_file(ext, ref, file);

    if (error)
        return error;
    if (S_ISDIR(file->inode.i_mode))
        return -EISDIR;
    if (!S_ISREG(file->inode.i_mode) && !S_ISLNK(file->inode.i_mode))
        file->size = 0;
    return file->inode.i_flags & EXT4_ENCRYPT_FL ? -ENOTSUP : 0;
}

static bool is_in_inode(const struct ext_file *file)
{
    return file->inode.i_flags & EXT4_INLINE_DATA_FL ||
           (S_ISLNK(file->inode.i_mode) && file->size < EXT_INODE_DATA_BYTES);
}

static int read_in_inode(struct ext_tree *ext, const struct ext_file *file, uint8_t *buffer,
                         size_t length, uint64_t offset)
{
    g_autoptr(GByteArray) data = g_byte_array_new();
    int error = ext_inline_data(ext, file, data);

    memset(buffer, 0, length);
    if (!error && offset < data->len)
        memcpy(buffer, data->data + offset, min_u64(length, data->len - offset));
    return error;
}

static int read_mapped(struct ext_tree *ext, const struct ext_file *file, uint8_t *buffer,
                       size_t length, uint64_t offset)
{
    while (length) {
        uint64_t within = offset % ext->block_size;
        struct ext_run run;
        int error = ext_map(ext, file, offset / ext->block_size, &run);
        size_t part;

        if (error)
            return error;
        part = min_u64(length, run.length * ext->block_size - within);
        if (!run.block)
            memset(buffer, 0, part);
        else if ((error = ext_read_bytes(ext, buffer, part, run.block * ext->block_size + within)))
            return error;
        buffer += part;
        offset += part;
        length -= part;
    }
    return 0;
}

ssize_t ext_read(struct file_tree *tree, struct file_ref ref, void *buffer, size_t length,
                 uint64_t offset)
{
    struct ext_tree *ext = ext_of(tree);
    struct ext_file file;
    int error = find_contents(ext, ref, &file);

    if (error)
        return error;
    length = min_u64(min_u64(length, SSIZE_MAX), excess(file.size, offset));
    if (!length)
        return 0;
    error = is_in_inode(&file) ? read_in_inode(ext, &file, buffer, length, offset)
                               : read_mapped(ext, &file, buffer, length, offset);
    return error ? error : (ssize_t)length;
}

/* Moves `offset` past holes, or past data. A hole that is left over merely reads as zeros. */
static int skip_runs(struct ext_tree *ext, const struct ext_file *file, bool holes,
                     uint64_t *offset)
{
    for (unsigned runs = 0; runs < MAX_RUNS && *offset < file->size; runs++) {
        uint64_t index = *offset / ext->block_size;
        struct ext_run run;
        int error = ext_map(ext, file, index, &run);

        if (error)
            return error;
        if (holes ? run.block != 0 : run.block == 0 && runs > 0)
            break;
        *offset = min_u64(file->size, (index + run.length) * ext->block_size);
    }
    return 0;
}

int ext_next_data(struct file_tree *tree, struct file_ref ref, uint64_t offset,
                  struct byte_range *data)
{
    struct ext_tree *ext = ext_of(tree);
    struct ext_file file;
    int error = find_contents(ext, ref, &file);
    uint64_t end;

    if (error)
        return error;
    if (is_in_inode(&file)) {
        *data = (struct byte_range){offset, excess(file.size, offset)};
        return 0;
    }
    error = skip_runs(ext, &file, true, &offset);
    end = offset;
    if (!error)
        error = skip_runs(ext, &file, false, &end);
    *data = (struct byte_range){offset, end - offset};
    return error;
}
