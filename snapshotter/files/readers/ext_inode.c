/* SPDX-License-Identifier: BSD-3-Clause */
/* Which inodes are files, and their status. */
#include <errno.h>
#include <sys/stat.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/ext.h"

/* One of an inode's later fields, or 0 if the inode ends before it. */
#define EXTRA_FIELD(inode, field)                                                                  \
    (offsetof(struct ext2_inode_large, field) + sizeof(inode)->field <=                            \
             (size_t)EXT2_GOOD_OLD_INODE_SIZE + (inode)->i_extra_isize                             \
         ? (inode)->field                                                                          \
         : 0)

bool ext_is_own(const struct ext_tree *ext, uint64_t id)
{
    const struct ext2_super_block *super = ext->fs->super;

    if (id == EXT2_ROOT_INO)
        return false;
    return id < EXT2_FIRST_INODE(super) || id == super->s_prj_quota_inum ||
           id == super->s_orphan_file_inum;
}

uint32_t ext_written_inodes(const struct ext_tree *ext, dgrp_t group)
{
    uint32_t all = ext->fs->super->s_inodes_per_group;

    if (!ext2fs_has_group_desc_csum(ext->fs))
        return all;
    if (ext2fs_bg_flags_test(ext->fs, group, EXT2_BG_INODE_UNINIT))
        return 0;
    return (uint32_t)excess(all, ext2fs_bg_itable_unused(ext->fs, group));
}

int ext_load_inode(struct ext_tree *ext, ext2_ino_t number, struct ext_file *file)
{
    errcode_t code;

    *file = (struct ext_file){.number = number};
    code = ext2fs_read_inode_full(ext->fs, number, EXT2_INODE(&file->inode), sizeof file->inode);
    if (code)
        return ext_error(ext, code);
    file->size = file->inode.i_size;
    if (S_ISREG(file->inode.i_mode) || ext2fs_has_feature_largedir(ext->fs->super))
        file->size = EXT2_I_SIZE(&file->inode);
    /* A file's blocks are numbered in 32 bits. */
    return file->size > (uint64_t)ext->block_size << 32 ? -EUCLEAN : 0;
}

int ext_find_file(struct ext_tree *ext, struct file_ref ref, struct ext_file *file)
{
    const struct ext2_super_block *super = ext->fs->super;
    uint32_t index = (uint32_t)ref.id - 1, per_group = super->s_inodes_per_group;
    int error;

    if (ref.stream || !ref.id || ref.id > super->s_inodes_count || ext_is_own(ext, ref.id) ||
        index % per_group >= ext_written_inodes(ext, index / per_group))
        return -ENOENT;
    error = ext_load_inode(ext, (ext2_ino_t)ref.id, file);
    if (error)
        return error;
    if (!file->inode.i_links_count || !file->inode.i_mode || file->inode.i_flags & EXT4_EA_INODE_FL)
        return -ENOENT;
    return 0;
}

/* The two lowest bits of `extra` count spans of 136 years. */
static struct timespec decode_time(uint32_t seconds, uint32_t extra)
{
    return (struct timespec){
        .tv_sec = (int32_t)seconds + ((int64_t)(extra & EXT4_EPOCH_MASK) << 32),
        .tv_nsec = (long)min_u64(extra >> EXT4_EPOCH_BITS, 999999999),
    };
}

static uint64_t allocated_bytes(struct ext_tree *ext, struct ext_file *file)
{
    uint64_t sectors = ext2fs_get_stat_i_blocks(ext->fs, EXT2_INODE(&file->inode));

    /* As Linux does, lest a file within its inode be taken for one hole. */
    if (S_ISREG(file->inode.i_mode) && file->inode.i_flags & EXT4_INLINE_DATA_FL)
        sectors += divide_up(file->size, 512);
    return sectors * 512;
}

int ext_stat(struct file_tree *tree, struct file_ref ref, struct file_status *status)
{
    struct ext_file file;
    const struct ext2_inode_large *inode = &file.inode;
    int error = ext_find_file(ext_of(tree), ref, &file);

    if (error)
        return error;
    *status = (struct file_status){
        .id = ref.id,
        .generation = inode->i_generation,
        .mode = inode->i_mode,
        .uid = inode->i_uid | (uint32_t)inode->osd2.linux2.l_i_uid_high << 16,
        .gid = inode->i_gid | (uint32_t)inode->osd2.linux2.l_i_gid_high << 16,
        .links = inode->i_links_count,
        .size = file.size,
        .allocated = allocated_bytes(ext_of(tree), &file),
        .modified = decode_time(inode->i_mtime, EXTRA_FIELD(inode, i_mtime_extra)),
        .accessed = decode_time(inode->i_atime, EXTRA_FIELD(inode, i_atime_extra)),
        .changed = decode_time(inode->i_ctime, EXTRA_FIELD(inode, i_ctime_extra)),
    };
    if (S_ISCHR(inode->i_mode) || S_ISBLK(inode->i_mode))
        status->device = inode->i_block[0] ? inode->i_block[0] & 0xffff : inode->i_block[1];
    return 0;
}
