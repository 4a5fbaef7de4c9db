/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Opens ext2, ext3 or ext4. One that was mounted is opened twice: as it lies on the disk, to find
 * the journal, and then through the journal, which may hold a newer superblock and descriptors.
 */
#include <errno.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/ext.h"

enum {
    /* Enough for 128 TiB with the usual groups. */
    MAX_DESCRIPTOR_BYTES = 64 << 20,
    MAX_JOURNAL_RUNS = 1 << 17,
};

static void ext_close(struct file_tree *tree)
{
    struct ext_tree *ext = ext_of(tree);

    if (ext->fs)
        ext2fs_free(ext->fs);
    jbd2_free(ext->journal);
    for (size_t i = 0; i < EXT_MAX_DEPTH; i++)
        g_free(ext->nodes[i].bytes);
    g_free(ext);
}

static const struct tree_calls calls = {
    .list = ext_list,
    .stat = ext_stat,
    .read = ext_read,
    .next_data = ext_next_data,
    .attributes = ext_attributes,
    .close = ext_close,
    .touched = ext_touched,
    .parents = ext_parents,
};

static int refuse(struct problem *problem, int error, const char *part)
{
    if (error == -EUCLEAN)
        return problem_set(problem, error,
                           "the ext filesystem's %s is corrupt; try an earlier snapshot, or run "
                           "e2fsck on a clone",
                           part);
    if (error == -ENOTSUP)
        return problem_set(problem, error,
                           "the ext filesystem's %s has a feature or a size that Redoubt cannot "
                           "read; mount a clone instead",
                           part);
    return problem_set(problem, error, "cannot read the ext filesystem's %s: %s", part,
                       error_text(error));
}

/* Bounds what the library will allocate and read, before it does. Sets the block size. */
static int check_geometry(struct ext_tree *ext)
{
    struct ext2_super_block super;
    int error = ext_read_bytes(ext, &super, sizeof super, SUPERBLOCK_OFFSET);
    uint64_t blocks, groups, descriptor_size = EXT2_MIN_DESC_SIZE;
    uint32_t block_size;

    if (error)
        return error;
    if (le16toh(super.s_magic) != EXT2_SUPER_MAGIC || !super.s_blocks_per_group ||
        le32toh(super.s_log_block_size) > EXT2_MAX_BLOCK_LOG_SIZE - EXT2_MIN_BLOCK_LOG_SIZE)
        return -EUCLEAN;
    block_size = EXT2_MIN_BLOCK_SIZE << le32toh(super.s_log_block_size);
    blocks = le32toh(super.s_blocks_count);
    if (le32toh(super.s_feature_incompat) & EXT4_FEATURE_INCOMPAT_64BIT) {
        blocks |= (uint64_t)le32toh(super.s_blocks_count_hi) << 32;
        descriptor_size = le16toh(super.s_desc_size);
    }
    if (blocks > ext->disk->size / block_size || (ext->journal && block_size != ext->block_size) ||
        descriptor_size < EXT2_MIN_DESC_SIZE || descriptor_size > EXT2_MAX_DESC_SIZE ||
        descriptor_size & (descriptor_size - 1) ||
        le32toh(super.s_inodes_per_group) > 8 * block_size)
        return -EUCLEAN;
    ext->block_size = block_size;
    groups = divide_up(blocks, le32toh(super.s_blocks_per_group));
    return groups > MAX_DESCRIPTOR_BYTES / descriptor_size ? -ENOTSUP : 0;
}

static int open_filesystem(struct ext_tree *ext)
{
    int error = check_geometry(ext);
    const struct ext2_super_block *super;

    if (error)
        return error;
    if (ext->earlier && ext->earlier->block_size != ext->block_size)
        ext->earlier = NULL;
    if ((error = ext_error(ext, ext_open_library(ext))))
        return error;
    super = ext->fs->super;
    /* Tables that overlap could make a small disk hold billions of inodes. */
    if (!super->s_inodes_per_group ||
        super->s_inodes_count != (uint64_t)ext->fs->group_desc_count * super->s_inodes_per_group ||
        (uint64_t)super->s_inodes_count * EXT2_INODE_SIZE(super) > ext->disk->size)
        return -EUCLEAN;
    return 0;
}

static int map_journal(struct ext_tree *ext, GArray *runs)
{
    struct ext_file file;
    struct ext_run run;
    uint64_t blocks;
    int error;

    /* It is on another device. */
    if (!ext->fs->super->s_journal_inum)
        return -ENOTSUP;
    if ((error = ext_load_inode(ext, ext->fs->super->s_journal_inum, &file)))
        return error;
    blocks = file.size / ext->block_size;
    if (file.size > ext->disk->size || blocks > INT32_MAX)
        return -EUCLEAN;
    for (uint64_t index = 0; index < blocks; index += run.length) {
        struct jbd2_run next;

        if ((error = ext_map(ext, &file, index, &run)))
            return error;
        if (!run.block || runs->len == MAX_JOURNAL_RUNS)
            return -EUCLEAN;
        next = (struct jbd2_run){index, min_u64(run.length, blocks - index), run.block};
        g_array_append_val(runs, next);
    }
    return 0;
}

static int scan_journal(struct ext_tree *ext)
{
    g_autoptr(GArray) runs = g_array_new(false, false, sizeof(struct jbd2_run));
    int error = map_journal(ext, runs);

    if (error)
        return error;
    return jbd2_scan(ext->disk, ext->block_size, runs, ext->earlier ? ext->earlier->journal : NULL,
                     ext->changed, &ext->journal);
}

static int open_replayed(struct ext_tree *ext, struct problem *problem)
{
    int error = open_filesystem(ext);

    if (error)
        return refuse(problem, error, "superblock");
    if (!ext2fs_has_feature_journal(ext->fs->super) ||
        !ext2fs_has_feature_journal_needs_recovery(ext->fs->super))
        return 0;
    if ((error = scan_journal(ext)))
        return refuse(problem, error, "journal");
    ext2fs_free(ext->fs);
    ext->fs = NULL;
    for (size_t i = 0; i < EXT_MAX_DEPTH; i++)
        ext->nodes[i].owner = 0;
    error = open_filesystem(ext);
    return error ? refuse(problem, error, "superblock") : 0;
}

/* The groups' counts are journalled. That of the superblock is brought up to date at unmount. */
static uint64_t count_files(ext2_filsys fs)
{
    const struct ext2_super_block *super = fs->super;
    uint64_t used = 0, reserved_but_root = excess(EXT2_FIRST_INODE(super), 2);

    for (dgrp_t group = 0; group < fs->group_desc_count; group++)
        used += excess(super->s_inodes_per_group, ext2fs_bg_free_inodes_count(fs, group));
    return excess(used,
                  reserved_but_root + !!super->s_prj_quota_inum + !!super->s_orphan_file_inum);
}

static const char *kind_of(struct ext2_super_block *super)
{
    if (ext2fs_has_feature_extents(super) || ext2fs_has_feature_64bit(super) ||
        ext2fs_has_feature_flex_bg(super))
        return "ext4";
    return ext2fs_has_feature_journal(super) ? "ext3" : "ext2";
}

int ext_tree_open(struct disk *disk, const struct earlier_tree *earlier, struct file_tree **tree,
                  struct problem *problem)
{
    struct ext_tree *ext = g_new0(struct ext_tree, 1);
    int error;

    ext->disk = disk;
    if (earlier && earlier->tree && earlier->tree->calls == &calls) {
        ext->earlier = ext_of(earlier->tree);
        ext->changed = (struct range_list){earlier->changed, earlier->count};
    }
    if ((error = open_replayed(ext, problem))) {
        ext_close(&ext->tree);
        return error;
    }
    ext->earlier = NULL;
    ext->changed = (struct range_list){0};
    ext->tree = (struct file_tree){
        .calls = &calls,
        .kind = kind_of(ext->fs->super),
        .root = EXT2_ROOT_INO,
        .population = count_files(ext->fs),
    };
    *tree = &ext->tree;
    return 0;
}
