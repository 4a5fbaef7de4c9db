/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which inodes differ between two states. A block of inodes can differ if the disks differ there,
 * if either journal holds it, or if only one state has written it yet. Such blocks are compared,
 * since most of their inodes are unchanged, and all are when a block only moves home from the
 * journal.
 */
#include <errno.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/ext.h"

struct ext_comparison {
    struct ext_tree *sides[2];
    struct range_list changed;
    GArray *journalled; /* uint64_t, ascending: blocks of either journal that may differ */
    uint8_t *marks;     /* for each block of one table, whether to compare it */
    uint8_t *bytes[2];
    id_visitor *visit;
    void *context;
};

static bool same_layout(ext2_filsys one, ext2_filsys other)
{
    const struct ext2_super_block *a = one->super, *b = other->super;

    if (memcmp(a->s_uuid, b->s_uuid, sizeof a->s_uuid) != 0 || one->blocksize != other->blocksize ||
        one->group_desc_count != other->group_desc_count ||
        a->s_inodes_per_group != b->s_inodes_per_group ||
        EXT2_INODE_SIZE(a) != EXT2_INODE_SIZE(b) || EXT2_FIRST_INODE(a) != EXT2_FIRST_INODE(b))
        return false;
    for (dgrp_t group = 0; group < one->group_desc_count; group++)
        if (ext2fs_inode_table_loc(one, group) != ext2fs_inode_table_loc(other, group))
            return false;
    return true;
}

static bool may_differ(const struct ext_comparison *comparison, uint64_t block)
{
    return !jbd2_same_block(comparison->sides[0]->journal, comparison->sides[1]->journal, block,
                            comparison->sides[0]->block_size, comparison->changed);
}

static int compare_blocks(gconstpointer one, gconstpointer other)
{
    uint64_t a = *(const uint64_t *)one, b = *(const uint64_t *)other;

    return (a > b) - (a < b);
}

static void list_journalled(struct ext_comparison *comparison)
{
    GArray *blocks = comparison->journalled;
    guint kept = 0;

    jbd2_list(comparison->sides[0]->journal, blocks);
    jbd2_list(comparison->sides[1]->journal, blocks);
    for (guint i = 0; i < blocks->len; i++)
        if (may_differ(comparison, g_array_index(blocks, uint64_t, i)))
            g_array_index(blocks, uint64_t, kept++) = g_array_index(blocks, uint64_t, i);
    g_array_set_size(blocks, kept);
    g_array_sort(blocks, compare_blocks);
}

static void mark_journalled(struct ext_comparison *comparison, uint64_t table, uint64_t count)
{
    const uint64_t *blocks = (const uint64_t *)(void *)comparison->journalled->data;
    size_t low = 0, high = comparison->journalled->len;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (blocks[middle] < table)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < comparison->journalled->len && blocks[low] - table < count; low++)
        comparison->marks[blocks[low] - table] = true;
}

static void mark_changed(struct ext_comparison *comparison, uint64_t table, uint64_t count)
{
    uint32_t size = comparison->sides[0]->block_size;
    struct range_list changed = comparison->changed;

    for (size_t i = ranges_from(changed, table * size);
         i < changed.count && changed.ranges[i].offset < (table + count) * size; i++) {
        const struct byte_range *range = &changed.ranges[i];
        uint64_t end = min_u64(table + count, divide_up(range->offset + range->length, size));

        for (uint64_t block = max_u64(table, range->offset / size); block < end; block++)
            comparison->marks[block - table] |= may_differ(comparison, block);
    }
}

/* Reads a block of inodes, of which only the first `written` count. The rest become zeros. */
static int read_inodes(struct ext_tree *ext, uint64_t block, uint64_t written, uint8_t *bytes)
{
    size_t used = min_u64(ext->block_size, written * EXT2_INODE_SIZE(ext->fs->super));
    int error = used ? ext_read_block(ext, block, bytes) : 0;

    memset(bytes + used, 0, ext->block_size - used);
    return error;
}

static int compare_inodes(struct ext_comparison *comparison, dgrp_t group, uint64_t index)
{
    struct ext_tree *ext = comparison->sides[0];
    size_t size = EXT2_INODE_SIZE(ext->fs->super), per_block = ext->block_size / size;
    uint64_t per_group = ext->fs->super->s_inodes_per_group, first = index * per_block;
    bool is_corrupt = false;
    int result = 0;

    for (int side = 0; side < 2; side++) {
        int error =
            read_inodes(comparison->sides[side], ext2fs_inode_table_loc(ext->fs, group) + index,
                        excess(ext_written_inodes(comparison->sides[side], group), first),
                        comparison->bytes[side]);

        if (error && error != -EUCLEAN)
            return error;
        is_corrupt |= error != 0;
    }
    for (size_t i = 0; !result && i < per_block && first + i < per_group; i++) {
        uint64_t id = group * per_group + first + i + 1;

        if (!ext_is_own(ext, id) &&
            (is_corrupt ||
             memcmp(comparison->bytes[0] + i * size, comparison->bytes[1] + i * size, size) != 0))
            result = comparison->visit(comparison->context, id);
    }
    return result;
}

static int compare_group(struct ext_comparison *comparison, dgrp_t group)
{
    ext2_filsys fs = comparison->sides[0]->fs;
    uint64_t per_block = EXT2_INODES_PER_BLOCK(fs->super);
    uint64_t now = ext_written_inodes(comparison->sides[0], group);
    uint64_t before = ext_written_inodes(comparison->sides[1], group);
    uint64_t table = ext2fs_inode_table_loc(fs, group);
    uint64_t count = divide_up(max_u64(now, before), per_block);
    const uint8_t *mark = comparison->marks, *end = mark + count;
    int result = 0;

    if (!count)
        return 0;
    if (table > excess(ext2fs_blocks_count(fs->super), count))
        return -EUCLEAN;
    memset(comparison->marks, false, count);
    if (now != before) {
        uint64_t first = min_u64(now, before) / per_block;

        memset(comparison->marks + first, true, count - first);
    }
    mark_changed(comparison, table, count);
    mark_journalled(comparison, table, count);
    for (; !result && (mark = memchr(mark, true, end - mark)); mark++)
        result = compare_inodes(comparison, group, mark - comparison->marks);
    return result;
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not follow g_autofree
int ext_touched(struct file_tree *tree, struct file_tree *old, const struct byte_range *ranges,
                size_t count, id_visitor *visit, void *context)
{
    struct ext_tree *ext = ext_of(tree);
    g_autoptr(GArray) journalled = g_array_new(false, false, sizeof(uint64_t));
    g_autofree uint8_t *marks = g_malloc(ext->fs->inode_blocks_per_group);
    g_autofree uint8_t *bytes = g_malloc(2 * (size_t)ext->block_size);
    struct ext_comparison comparison = {
        .sides = {ext, ext_of(old)},
        .changed = {ranges, count},
        .journalled = journalled,
        .marks = marks,
        .bytes = {bytes, bytes + ext->block_size},
        .visit = visit,
        .context = context,
    };
    int result = 0;

    if (old->calls != tree->calls || !same_layout(ext->fs, ext_of(old)->fs))
        return -ENOTSUP;
    list_journalled(&comparison);
    for (dgrp_t group = 0; !result && group < ext->fs->group_desc_count; group++)
        result = compare_group(&comparison, group);
    return result;
}
// NOLINTEND(clang-analyzer-unix.Malloc)
