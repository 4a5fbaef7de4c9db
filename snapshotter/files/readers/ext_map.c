/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where a file's blocks are. libext2fs answers for one block at a time, which would take hours
 * over a large hole. Each lookup here is one descent, so a map that loops cannot hold it up.
 */
#include <errno.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/ext.h"

/* Of a node's header, and of each entry. */
enum {
    ENTRY_BYTES = 12
};

#define INDEX_LIMIT ((uint64_t)1 << 32)

static bool is_extent_node(const uint8_t *node, size_t size)
{
    return get_le16(node) == EXT3_EXT_MAGIC && get_le16(node + 2) <= get_le16(node + 4) &&
           ((size_t)get_le16(node + 4) + 1) * ENTRY_BYTES <= size;
}

static int load_node(struct ext_tree *ext, const struct ext_file *file, unsigned level,
                     uint64_t block, const uint8_t **bytes)
{
    struct ext_node *node = &ext->nodes[level];
    int error;

    if (!node->bytes)
        node->bytes = g_malloc(ext->block_size);
    *bytes = node->bytes;
    if (node->owner == file->number && node->block == block)
        return 0;
    node->owner = 0;
    error = ext_read_block(ext, block, node->bytes);
    if (error)
        return error;
    if (file->inode.i_flags & EXT4_EXTENTS_FL &&
        !(is_extent_node(node->bytes, ext->block_size) &&
          ext2fs_extent_block_csum_verify(ext->fs, file->number, (void *)node->bytes)))
        return -EUCLEAN;
    node->owner = file->number;
    node->block = block;
    return 0;
}

/* The last entry that starts by `index`, or NULL. Lowers `limit` to the start of the next. */
static const uint8_t *find_entry(const uint8_t *node, uint64_t index, uint64_t *limit)
{
    const uint8_t *entries = node + ENTRY_BYTES;
    size_t low = 0, high = get_le16(node + 2);

    while (low < high) {
        size_t middle = (low + high) / 2;
        uint32_t start = get_le32(entries + middle * ENTRY_BYTES);

        if (start <= index) {
            low = middle + 1;
        } else {
            high = middle;
            *limit = min_u64(*limit, start);
        }
    }
    return low ? entries + (low - 1) * ENTRY_BYTES : NULL;
}

/* Narrows `run`, which comes as a hole, to what the extent says. */
static int apply_extent(const uint8_t *extent, uint64_t index, struct ext_run *run)
{
    uint64_t skipped = index - get_le32(extent), length = get_le16(extent + 4);
    uint64_t block = (uint64_t)get_le16(extent + 6) << 32 | get_le32(extent + 8);
    bool is_unwritten = length > EXT_INIT_MAX_LEN;

    if (!length || !block)
        return -EUCLEAN;
    if (!is_unwritten && skipped < length)
        *run = (struct ext_run){block + skipped, min_u64(run->length, length - skipped)};
    return 0;
}

static int map_extents(struct ext_tree *ext, const struct ext_file *file, uint64_t index,
                       struct ext_run *run)
{
    const uint8_t *node = (const uint8_t *)file->inode.i_block;
    unsigned depth = get_le16(node + 6);
    uint64_t limit = INDEX_LIMIT;

    if (!is_extent_node(node, EXT_INODE_DATA_BYTES) || depth > EXT_MAX_DEPTH)
        return -EUCLEAN;
    for (;;) {
        const uint8_t *entry = find_entry(node, index, &limit);
        int error;

        *run = (struct ext_run){.length = limit - index};
        if (!entry)
            return 0;
        if (!depth)
            return apply_extent(entry, index, run);
        depth--;
        error = load_node(ext, file, depth,
                          (uint64_t)get_le16(entry + 8) << 32 | get_le32(entry + 4), &node);
        if (error)
            return error;
        if (get_le16(node + 6) != depth)
            return -EUCLEAN;
    }
}

/* How many of these pointers go on as the first begins: with zeros, or with the next blocks. */
static uint64_t count_following(const uint8_t *pointers, uint64_t count)
{
    uint64_t first = get_le32(pointers), length = 1;

    while (length < count && get_le32(pointers + 4 * length) == (first ? first + length : 0))
        length++;
    return length;
}

/* Looks up `index` among `count` pointers, which each lead through `depth` levels of others. */
static int map_pointers(struct ext_tree *ext, const struct ext_file *file, const uint8_t *pointers,
                        uint64_t count, unsigned depth, uint64_t index, struct ext_run *run)
{
    unsigned bits = EXT2_BLOCK_SIZE_BITS(ext->fs->super) - 2;

    for (;; depth--) {
        uint64_t span = (uint64_t)1 << bits * depth, slot = index / span;
        uint32_t block = get_le32(pointers + 4 * slot);
        int error;

        index %= span;
        if (!block || !depth) {
            run->block = block;
            run->length = count_following(pointers + 4 * slot, count - slot) * span - index;
            return 0;
        }
        error = load_node(ext, file, depth - 1, block, &pointers);
        if (error)
            return error;
        count = ext->block_size / 4;
    }
}

static int map_indirect(struct ext_tree *ext, const struct ext_file *file, uint64_t index,
                        struct ext_run *run)
{
    uint8_t pointers[EXT_INODE_DATA_BYTES];
    uint64_t span = 1;

    for (size_t i = 0; i < EXT2_N_BLOCKS; i++)
        put_le32(pointers + 4 * i, file->inode.i_block[i]);
    if (index < EXT2_NDIR_BLOCKS)
        return map_pointers(ext, file, pointers, EXT2_NDIR_BLOCKS, 0, index, run);
    index -= EXT2_NDIR_BLOCKS;
    for (unsigned depth = 1; depth <= 3; depth++) {
        span *= ext->block_size / 4;
        if (index < span)
            return map_pointers(ext, file, pointers + 4 * (EXT2_NDIR_BLOCKS + depth - 1), 1, depth,
                                index, run);
        index -= span;
    }
    return -EUCLEAN;
}

int ext_map(struct ext_tree *ext, const struct ext_file *file, uint64_t index, struct ext_run *run)
{
    int error = file->inode.i_flags & EXT4_EXTENTS_FL ? map_extents(ext, file, index, run)
                                                      : map_indirect(ext, file, index, run);

    if (!error && run->block && run->block + run->length > ext2fs_blocks_count(ext->fs->super))
        return -EUCLEAN;
    return error;
}
