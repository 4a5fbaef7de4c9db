/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/detect/partitions.h"

#include "snapshotter/detect/entropy.h"
#include "snapshotter/detect/signatures.h"

#include <stdlib.h>
#include <string.h>

#define MBR_TABLE 446
#define MBR_ENTRY_BYTES 16
#define MBR_TYPE_GPT 0xee
#define GPT_ENTRY_BYTES 128

static uint64_t little_endian(const uint8_t *bytes, unsigned length)
{
    uint64_t value = 0;

    while (length-- > 0)
        value = value << 8 | bytes[length];
    return value;
}

/* Partitions of old disks begin at any sector. */
static int read_unaligned(const struct reader *reader, uint8_t *block, uint64_t offset,
                          struct problem *problem)
{
    uint8_t both[2 * BLOCK_BYTES];
    uint64_t within = offset % BLOCK_BYTES;
    int error = reader->read(reader->context, both, sizeof(both), offset - within, problem);

    if (!error)
        memcpy(block, both + within, BLOCK_BYTES);
    return error;
}

static enum content content_of(const uint8_t *block)
{
    if (memcmp(block, "LUKS\xba\xbe", 6) == 0 || memcmp(block + 3, "-FVE-FS-", 8) == 0)
        return CONTENT_ENCRYPTED;
    if (memcmp(block, "XFSB", 4) == 0)
        return CONTENT_XFS;
    if (memcmp(block + 3, "NTFS    ", 8) == 0)
        return CONTENT_NTFS;
    if (entropy_of_block(block).kind == ENTROPY_RANDOM && signature_of(block) != FORMAT_KNOWN)
        return CONTENT_NOISE;
    if (memcmp(block + 1080, "\x53\xef", 2) == 0)
        return CONTENT_EXT;
    return CONTENT_UNKNOWN;
}

static int identify(const struct reader *reader, struct partition *part, struct problem *problem)
{
    uint8_t block[BLOCK_BYTES];
    int error = read_unaligned(reader, block, part->offset, problem);

    if (!error)
        part->content = content_of(block);
    return error;
}

static void add_part(struct partitions *partitions, uint64_t volume_size, uint64_t sector_bytes,
                     uint64_t first, uint64_t sectors)
{
    uint64_t limit = volume_size / sector_bytes;

    if (partitions->count == PARTITIONS_MAX || first == 0 || first >= limit || sectors == 0 ||
        sectors > limit - first)
        return;
    partitions->parts[partitions->count++] =
        (struct partition){.offset = first * sector_bytes, .length = sectors * sector_bytes};
}

static int add_gpt_parts(const struct reader *reader, uint64_t sector_bytes,
                         struct partitions *partitions, struct problem *problem)
{
    uint8_t block[BLOCK_BYTES];
    int error = read_unaligned(reader, block, sector_bytes, problem);

    if (error || memcmp(block, "EFI PART", 8) != 0)
        return error;

    uint64_t table = little_endian(block + 72, 8);

    if (table >= reader->size / sector_bytes || little_endian(block + 84, 4) != GPT_ENTRY_BYTES)
        return 0;
    error = read_unaligned(reader, block, table * sector_bytes, problem);
    for (size_t at = 0; !error && at < BLOCK_BYTES; at += GPT_ENTRY_BYTES) {
        uint64_t first = little_endian(block + at + 32, 8);

        add_part(partitions, reader->size, sector_bytes, first,
                 little_endian(block + at + 40, 8) - first + 1);
    }
    return error;
}

static int add_partitions(const struct reader *reader, struct partitions *partitions,
                          struct problem *problem)
{
    uint8_t block[BLOCK_BYTES];
    int error = read_unaligned(reader, block, 0, problem);

    if (error || memcmp(block + 510, "\x55\xaa", 2) != 0)
        return error;
    if (block[MBR_TABLE + 4] == MBR_TYPE_GPT) {
        error = add_gpt_parts(reader, SECTOR_BYTES, partitions, problem);
        return error || partitions->count ? error
                                          : add_gpt_parts(reader, BLOCK_BYTES, partitions, problem);
    }
    for (size_t i = 0; i < 4; i++) {
        const uint8_t *entry = block + MBR_TABLE + i * MBR_ENTRY_BYTES;

        add_part(partitions, reader->size, SECTOR_BYTES, little_endian(entry + 8, 4),
                 little_endian(entry + 12, 4));
    }
    return 0;
}

static int longest_first(const void *left, const void *right)
{
    const struct partition *a = left;
    const struct partition *b = right;

    return (a->length < b->length) - (a->length > b->length);
}

int partitions_probe(const struct reader *reader, struct partitions *partitions,
                     struct problem *problem)
{
    struct partition whole = {.length = reader->size};
    int error = identify(reader, &whole, problem);

    partitions->count = 0;
    if (!error && whole.content == CONTENT_UNKNOWN)
        error = add_partitions(reader, partitions, problem);
    for (unsigned i = 0; !error && i < partitions->count; i++)
        error = identify(reader, &partitions->parts[i], problem);
    if (partitions->count == 0)
        partitions->parts[partitions->count++] = whole;
    qsort(partitions->parts, partitions->count, sizeof(partitions->parts[0]), longest_first);
    return error;
}
