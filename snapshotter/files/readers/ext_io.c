/* SPDX-License-Identifier: BSD-3-Clause */
/* The disk with its journal laid over it, for this reader and as an I/O manager for libext2fs. */
#include <errno.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/ext.h"

/* The library passes nothing but a name to the manager's `open`. */
static _Thread_local struct ext_tree *opening;

static int read_journalled(struct ext_tree *ext, uint8_t *buffer, size_t length, uint64_t offset)
{
    g_autofree uint8_t *whole = NULL;
    int error;

    if (length == ext->block_size)
        return jbd2_read(ext->journal, offset / ext->block_size, buffer);
    whole = g_malloc(ext->block_size);
    error = jbd2_read(ext->journal, offset / ext->block_size, whole);
    if (!error)
        memcpy(buffer, whole + offset % ext->block_size, length);
    return error;
}

int ext_read_bytes(struct ext_tree *ext, void *buffer, size_t length, uint64_t offset)
{
    uint32_t size = ext->block_size;
    int error = 0;

    if (!ext->journal)
        return ext->disk->read(ext->disk, buffer, length, offset);
    for (size_t done = 0, part; !error && done < length; done += part) {
        uint64_t at = offset + done;

        part = min_u64(length - done, size - at % size);
        if (jbd2_holds(ext->journal, at / size)) {
            error = read_journalled(ext, (uint8_t *)buffer + done, part, at);
            continue;
        }
        while (done + part < length && !jbd2_holds(ext->journal, (at + part) / size))
            part = min_u64(length - done, part + size);
        error = ext->disk->read(ext->disk, (uint8_t *)buffer + done, part, at);
    }
    return error;
}

int ext_read_block(struct ext_tree *ext, uint64_t block, void *buffer)
{
    if (block >= ext2fs_blocks_count(ext->fs->super))
        return -EUCLEAN;
    return ext_read_bytes(ext, buffer, ext->block_size, block * ext->block_size);
}

/* The earlier tree's copy of `block`, if that holds group descriptors and has not changed. */
static const void *known_descriptors(const struct ext_tree *ext, uint64_t block)
{
    ext2_filsys old = ext->earlier->fs;
    uint64_t first = old->super->s_first_data_block;
    uint64_t index = block - ext2fs_descriptor_block_loc2(old, first, 0);

    if (index >= old->desc_blocks)
        index = ext2fs_group_of_blk2(old, block) / EXT2_DESC_PER_BLOCK(old->super);
    if (index >= old->desc_blocks || ext2fs_descriptor_block_loc2(old, first, index) != block ||
        !jbd2_same_block(ext->journal, ext->earlier->journal, block, ext->block_size, ext->changed))
        return NULL;
    return (const uint8_t *)old->group_desc + index * ext->block_size;
}

/* The library reads all descriptors as it opens, which is half a megabyte for each terabyte. */
static int read_sparingly(struct ext_tree *ext, uint64_t block, int count, uint8_t *buffer)
{
    int error = 0;

    for (int i = 0; !error && i < count; i++, block++, buffer += ext->block_size) {
        const void *known = known_descriptors(ext, block);

        if (known)
            memcpy(buffer, known, ext->block_size);
        else
            error = ext_read_bytes(ext, buffer, ext->block_size, block * ext->block_size);
    }
    return error;
}

/* A negative count is one of bytes. */
static errcode_t channel_read64(io_channel channel, unsigned long long block, int count, void *data)
{
    struct ext_tree *ext = channel->private_data;
    size_t size = (size_t)channel->block_size;
    size_t length = count < 0 ? (size_t)-count : (size_t)count * size;

    if (block >= ext->disk->size / size)
        ext->disk_error = -EUCLEAN;
    /* On other machines the library has turned its descriptors around. */
    else if (ext->earlier && count > 0 && size == ext->block_size && BYTE_ORDER == LITTLE_ENDIAN)
        ext->disk_error = read_sparingly(ext, block, count, data);
    else
        ext->disk_error = ext_read_bytes(ext, data, length, block * size);
    return ext->disk_error ? EXT2_ET_SHORT_READ : 0;
}

static errcode_t channel_read(io_channel channel, unsigned long block, int count, void *data)
{
    return channel_read64(channel, block, count, data);
}

static errcode_t channel_write(io_channel channel, unsigned long block, int count, const void *data)
{
    (void)channel, (void)block, (void)count, (void)data;
    return EXT2_ET_RO_FILSYS;
}

static errcode_t channel_set_block_size(io_channel channel, int size)
{
    channel->block_size = size;
    return 0;
}

static errcode_t channel_do_nothing(io_channel channel)
{
    (void)channel;
    return 0;
}

static errcode_t channel_open(const char *name, int flags, io_channel *channel)
{
    (void)name, (void)flags;
    *channel = &opening->channel;
    return 0;
}

static struct struct_io_manager manager = {
    .magic = EXT2_ET_MAGIC_IO_MANAGER,
    .name = "disk",
    .open = channel_open,
    .close = channel_do_nothing,
    .set_blksize = channel_set_block_size,
    .read_blk = channel_read,
    .read_blk64 = channel_read64,
    .write_blk = channel_write,
    .flush = channel_do_nothing,
};

errcode_t ext_open_library(struct ext_tree *ext)
{
    /* Linux changes the superblock while it is being written, so its checksum may not fit. */
    int flags = EXT2_FLAG_64BITS | EXT2_FLAG_SKIP_MMP | EXT2_FLAG_IGNORE_CSUM_ERRORS;
    errcode_t code;

    ext->channel = (struct struct_io_channel){
        .magic = EXT2_ET_MAGIC_IO_CHANNEL,
        .manager = &manager,
        .block_size = EXT2_MIN_BLOCK_SIZE,
        .refcount = 1,
        .private_data = ext,
    };
    opening = ext;
    code = ext2fs_open2("disk", NULL, flags, 0, 0, &manager, &ext->fs);
    if (!code)
        ext->fs->flags &= ~EXT2_FLAG_IGNORE_CSUM_ERRORS;
    return code;
}

int ext_error(struct ext_tree *ext, errcode_t code)
{
    switch (code) {
    case 0:
        return 0;
    case EXT2_ET_SHORT_READ:
        /* Or it would take the half-filled buffer for the block of inodes that was there. */
        if (ext->fs)
            ext2fs_flush_icache(ext->fs);
        return ext->disk_error ? ext->disk_error : -EUCLEAN;
    case EXT2_ET_NO_MEMORY:
        return -ENOMEM;
    case EXT2_ET_UNSUPP_FEATURE:
    case EXT2_ET_REV_TOO_HIGH:
    case EXT2_ET_UNIMPLEMENTED:
        return -ENOTSUP;
    default:
        return -EUCLEAN;
    }
}
