/* SPDX-License-Identifier: BSD-3-Clause */
/* Tar, 7-Zip and RAR, by the checksums of their headers. Their members are not unpacked. */
#include "snapshotter/files/formats/formats.h"

#include <stdlib.h>

#define TAR_BLOCK 512
#define TAR_SIZE_AT 124
#define TAR_SUM_AT 148
#define TAR_TYPE_AT 156
#define SEVEN_START_BYTES 32
#define RAR4_MAIN 0x73
#define RAR4_FILE 0x74
#define RAR4_END 0x7b
#define RAR5_ENCRYPTION 4
#define RAR5_END 5

static uint64_t tar_number(const uint8_t *field, size_t width)
{
    char digits[13] = {0};

    if (field[0] & 0x80)
        return get_be64(field + width - 8);
    memcpy(digits, field, width);
    return strtoull(digits, NULL, 8);
}

static bool has_tar_sum(const uint8_t *header)
{
    uint64_t sum = 0;

    for (size_t i = 0; i < TAR_BLOCK; i++)
        sum += i >= TAR_SUM_AT && i < TAR_TYPE_AT ? ' ' : header[i];
    return sum == tar_number(header + TAR_SUM_AT, 8);
}

enum format_finding check_tar(struct file_probe *probe)
{
    for (uint64_t at = 0; at < probe->size && !probe_exhausted(probe);) {
        uint8_t header[TAR_BLOCK];

        if (!probe_read(probe, at, header, sizeof header))
            return FINDING_SHORT;
        if (all_zero(header, sizeof header))
            return FINDING_SOUND;
        if (!has_tar_sum(header))
            return FINDING_BROKEN;

        uint8_t type = header[TAR_TYPE_AT];
        uint64_t length = type >= '1' && type <= '6' ? 0 : tar_number(header + TAR_SIZE_AT, 12);

        at += TAR_BLOCK;
        if (!probe_holds(probe, at, length))
            return FINDING_SHORT;
        /* A sparse member, or a length in an extended header: the next header is elsewhere. */
        if (type == 'S' || (type == 'x' && span_find(probe_view(probe, at, TAR_BLOCK), " size=")))
            return FINDING_SOUND;
        at += divide_up(length, TAR_BLOCK) * TAR_BLOCK;
    }
    return FINDING_SOUND;
}

enum format_finding check_7z(struct file_probe *probe)
{
    uint8_t start[SEVEN_START_BYTES];

    /* It is written last. */
    if (!probe_read(probe, 0, start, sizeof start) || all_zero(start + 8, sizeof start - 8))
        return FINDING_SHORT;
    if (probe_crc32(probe, 12, sizeof start - 12) != get_le32(start + 8))
        return FINDING_BROKEN;

    uint64_t at = sizeof start + get_le64(start + 12);
    uint64_t length = get_le64(start + 20);

    if (!probe_holds(probe, at, length))
        return FINDING_SHORT;
    if (probe_affords(probe, at, length) && probe_crc32(probe, at, length) != get_le32(start + 28))
        return FINDING_BROKEN;

    /* The number of the cipher, unless the list of members is itself compressed. */
    struct span header = probe_view(probe, at, min_u64(length, 1024));

    return span_find(header, "\x06\xf1\x07\x01") ? FINDING_LOCKED : FINDING_SOUND;
}

enum format_finding check_rar4(struct file_probe *probe)
{
    enum format_finding sound = FINDING_SOUND;

    for (uint64_t at = 7; at < probe->size && !probe_exhausted(probe);) {
        uint8_t header[36];

        probe_read(probe, at, header, sizeof header);

        unsigned type = header[2];
        unsigned flags = get_le16(header + 3);
        uint64_t length = get_le16(header + 5);
        uint64_t data = flags & 0x8000 ? get_le32(header + 7) : 0;
        bool commented = type == RAR4_MAIN ? flags & 2 : flags & 8; /* summed in another way */

        if (type < RAR4_MAIN || type > RAR4_END || length < 7)
            return FINDING_BROKEN;
        if (type == RAR4_FILE && flags & 0x100)
            data += (uint64_t)get_le32(header + 32) << 32;
        if (!probe_holds(probe, at, length) || !probe_holds(probe, at + length, data))
            return FINDING_SHORT;
        if (type <= RAR4_FILE && !commented &&
            (uint16_t)probe_crc32(probe, at + 2, length - 2) != get_le16(header))
            return FINDING_BROKEN;
        if (type == RAR4_MAIN && flags & 0x80)
            return FINDING_LOCKED;
        if (type == RAR4_FILE && flags & 4)
            sound = FINDING_LOCKED;
        if (type == RAR4_END)
            break;
        at += length + data;
    }
    return sound;
}

/* Seven bits to a byte, in nine bytes at most. */
static uint64_t take_rar5_number(const uint8_t **at)
{
    uint64_t number = 0;

    for (unsigned shift = 0; shift < 63; shift += 7) {
        uint8_t byte = *(*at)++;

        number |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            break;
    }
    return number;
}

enum format_finding check_rar5(struct file_probe *probe)
{
    for (uint64_t at = 8; !probe_exhausted(probe);) {
        uint8_t header[4 + 5 * 9];
        const uint8_t *next = header + 4;

        probe_read(probe, at, header, sizeof header);

        uint64_t length = take_rar5_number(&next);

        length += (uint64_t)(next - header);

        uint64_t type = take_rar5_number(&next);
        uint64_t flags = take_rar5_number(&next);

        if (flags & 1)
            take_rar5_number(&next);

        uint64_t data = flags & 2 ? take_rar5_number(&next) : 0;

        if (type > RAR5_END || length > 2 << 20)
            return FINDING_BROKEN;
        if (!probe_holds(probe, at, length) || !probe_holds(probe, at + length, data))
            return FINDING_SHORT;
        if (probe_affords(probe, at, length) &&
            probe_crc32(probe, at + 4, length - 4) != get_le32(header))
            return FINDING_BROKEN;
        if (type >= RAR5_ENCRYPTION)
            return type == RAR5_END ? FINDING_SOUND : FINDING_LOCKED;
        at += length + data;
    }
    return FINDING_SOUND;
}
