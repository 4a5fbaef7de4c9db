/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Journals of ext4 with any blocks, and checksums that fit. The input is a list of writes to the
 * journal, with snapshots between them. At each, a scan that resumes from the last one must find
 * what a fresh scan finds.
 */
#include <ext2fs/ext2fs.h>
#include <stdlib.h>

#include "common/bytes.h"
#include "snapshotter/files/readers/jbd2.h"

enum {
    BLOCK = 1024,
    BLOCKS = 24,
    SPLIT = 10, /* the journal is in two runs, of which the second comes first on the disk */
    MAX_STEPS = 200,
};

enum step {
    WRITE_DESCRIPTOR,
    WRITE_COMMIT,
    WRITE_REVOKES,
    WRITE_SUPERBLOCK,
    WRITE_BYTE,
    MOVE,
    SNAPSHOT,
    STEPS,
};

struct snapshot {
    struct disk disk;
    struct jbd2 *journal;
    uint8_t bytes[BLOCKS * BLOCK];
};

struct writer {
    const uint8_t *input;
    size_t left;
    uint32_t position, sequence, features;
    uint8_t bytes[BLOCKS * BLOCK];
};

static int read_snapshot(struct disk *disk, void *buffer, size_t length, uint64_t offset)
{
    /* The runs are good, so the scan has no excuse. */
    if (offset > disk->size || length > disk->size - offset)
        abort();
    memcpy(buffer, ((struct snapshot *)disk)->bytes + offset, length);
    return 0;
}

static uint8_t take(struct writer *writer)
{
    if (!writer->left)
        return 0;
    writer->left--;
    return *writer->input++;
}

static void put_be32(uint8_t *at, uint32_t value)
{
    put_le32(at, GUINT32_SWAP_LE_BE(value));
}

static uint8_t *block_at(struct writer *writer, uint32_t position)
{
    return writer->bytes + (size_t)(position + BLOCKS - SPLIT) % BLOCKS * BLOCK;
}

static uint8_t *next_block(struct writer *writer)
{
    uint8_t *block = block_at(writer, writer->position);

    writer->position = writer->position % (BLOCKS - 1) + 1;
    return memset(block, 0, BLOCK);
}

static uint8_t *start_block(struct writer *writer, uint8_t *block, uint32_t type)
{
    put_be32(block, 0xc03b3998);
    put_be32(block + 4, type);
    put_be32(block + 8, writer->sequence);
    return block;
}

/* The journal's UUID is all zeros. */
static uint32_t seed(void)
{
    return ext2fs_crc32c_le(UINT32_MAX, (const uint8_t[16]){0}, 16);
}

static void seal(uint8_t *block, size_t field)
{
    put_be32(block + field, ext2fs_crc32c_le(seed(), block, BLOCK));
}

/* Writes a copy, and the tag for it. Returns the tag's length. */
static size_t write_copy(struct writer *writer, uint8_t *tag, bool is_last)
{
    uint8_t *copy = memset(next_block(writer), take(writer), BLOCK), sequence[4];
    bool is_v3 = writer->features & 16;
    uint32_t sum;

    put_be32(sequence, writer->sequence);
    sum = ext2fs_crc32c_le(ext2fs_crc32c_le(seed(), sequence, 4), copy, BLOCK);
    put_be32(tag, take(writer) % 8);
    put_be32(tag + 4, sum << 16 | (take(writer) & 3) | (is_last ? 8 : 0));
    if (is_v3)
        put_be32(tag + 12, sum);
    return (is_v3 ? 16 : 8 + (writer->features & 8) / 4 + (writer->features & 2) * 2) +
           (tag[7] & 2 ? 0 : 16);
}

static void write_descriptor(struct writer *writer)
{
    uint8_t *block = start_block(writer, next_block(writer), 1), count = take(writer) % 6;

    /* With no tag that is the last, the zeros to the block's end are tags too. */
    for (size_t at = 12; count; count--)
        at += write_copy(writer, block + at, count == 1);
    seal(block, BLOCK - 4);
}

static void write_revokes(struct writer *writer)
{
    uint8_t *block = start_block(writer, next_block(writer), 5);

    put_be32(block + 12, take(writer) * 5U);
    for (size_t at = 16; at < 32; at += 4)
        put_be32(block + at, take(writer) % 8);
    seal(block, BLOCK - 4);
}

/* Zeros in the input give the usual values. */
static void write_superblock(struct writer *writer)
{
    uint8_t *block = start_block(writer, memset(block_at(writer, 0), 0, BLOCK), 4);

    writer->features ^= take(writer);
    put_be32(block + 0xc, BLOCK);
    put_be32(block + 0x10, BLOCKS ^ take(writer));
    put_be32(block + 0x14, 1 ^ take(writer));
    put_be32(block + 0x18, UINT32_MAX + take(writer));
    put_be32(block + 0x1c, 1 ^ take(writer));
    put_be32(block + 0x24, take(writer));
    put_be32(block + 0x28, writer->features);
    put_be32(block + 0x54, take(writer));
    put_be32(block + 0xfc, ext2fs_crc32c_le(UINT32_MAX, block, BLOCK));
}

static bool reads_the_same(const struct jbd2 *one, const struct jbd2 *other, uint64_t block)
{
    uint8_t a[BLOCK], b[BLOCK];
    int error = jbd2_read(one, block, a);

    return error == jbd2_read(other, block, b) && (error || memcmp(a, b, BLOCK) == 0);
}

static void compare(const struct jbd2 *resumed, const struct jbd2 *fresh, const struct jbd2 *old,
                    struct range_list changed)
{
    g_autoptr(GArray) blocks = g_array_new(false, false, sizeof(uint64_t));

    jbd2_list(resumed, blocks);
    jbd2_list(fresh, blocks);
    jbd2_list(old, blocks);
    for (guint i = 0; i < blocks->len; i++) {
        uint64_t block = g_array_index(blocks, uint64_t, i);

        if (!reads_the_same(resumed, fresh, block) ||
            (jbd2_same_block(fresh, old, block, BLOCK, changed) &&
             !reads_the_same(fresh, old, block)))
            abort();
    }
}

static void take_snapshot(const struct writer *writer, struct snapshot *now,
                          const struct snapshot *old)
{
    const struct jbd2_run two_runs[] = {{0, SPLIT, BLOCKS - SPLIT}, {SPLIT, BLOCKS - SPLIT, 0}};
    g_autoptr(GArray) runs = g_array_new(false, false, sizeof(struct jbd2_run));
    struct byte_range ranges[BLOCKS];
    struct range_list changed = {ranges, 0};
    struct jbd2 *fresh = NULL;

    g_array_append_vals(runs, two_runs, 2);
    jbd2_free(g_steal_pointer(&now->journal));
    now->disk = (struct disk){read_snapshot, sizeof now->bytes};
    memcpy(now->bytes, writer->bytes, sizeof now->bytes);
    for (size_t at = 0; at < sizeof now->bytes; at += BLOCK)
        if (memcmp(now->bytes + at, old->bytes + at, BLOCK) != 0)
            ranges[changed.count++] = (struct byte_range){at, BLOCK};
    if (jbd2_scan(&now->disk, BLOCK, runs, old->journal, changed, &now->journal) !=
        jbd2_scan(&now->disk, BLOCK, runs, NULL, changed, &fresh))
        abort();
    compare(now->journal, fresh, old->journal, changed);
    jbd2_free(fresh);
}

static void write_step(struct writer *writer, enum step step)
{
    uint8_t *block;

    switch (step) {
    case WRITE_DESCRIPTOR:
        write_descriptor(writer);
        break;
    case WRITE_COMMIT:
        seal(start_block(writer, next_block(writer), 2), 16);
        writer->sequence++;
        break;
    case WRITE_REVOKES:
        write_revokes(writer);
        break;
    case WRITE_SUPERBLOCK:
        write_superblock(writer);
        break;
    case WRITE_BYTE:
        block = block_at(writer, take(writer));
        block += take(writer);
        *block = take(writer);
        break;
    default:
        writer->position = take(writer) % (BLOCKS - 1) + 1;
        writer->sequence += (int8_t)take(writer);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The sequence wraps around after the first transaction. */
    struct writer writer = {.input = data, .left = size, .position = 1, .sequence = UINT32_MAX};
    struct snapshot snapshots[2] = {0};
    unsigned turn = 0;

    write_superblock(&writer);
    for (unsigned steps = 0; writer.left && steps < MAX_STEPS; steps++) {
        enum step step = take(&writer) % STEPS;

        if (step != SNAPSHOT)
            write_step(&writer, step);
        if (step == SNAPSHOT || !writer.left) {
            take_snapshot(&writer, &snapshots[turn], &snapshots[!turn]);
            turn = !turn;
        }
    }
    jbd2_free(snapshots[0].journal);
    jbd2_free(snapshots[1].journal);
    return 0;
}
