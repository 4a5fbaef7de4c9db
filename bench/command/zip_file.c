/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The members are random, stored, and small enough for detection to verify their checksums at its
 * least effort. Offsets and counts always take the Zip64 form, so one layout serves every size.
 */
#include "bench/command/zip_file.h"

#include "admin/cli/command.h"
#include "common/bytes.h"

#include <errno.h>
#include <gcrypt.h>
#include <stdlib.h>
#include <sys/random.h>

#define MEMBER_BYTES 32768 /* at most, with both its headers */
#define NAME_BYTES 8
#define LOCAL_BYTES (30 + NAME_BYTES)
#define CENTRAL_BYTES (46 + NAME_BYTES + 12)
#define END_BYTES (56 + 20 + 22)
#define VERSION_ZIP64 45
#define FIRST_DATE 0x21 /* 1 January 1980 */

struct zip_member {
    uint64_t index, offset;
    uint32_t bytes, crc;
};

/* What the local and the central header have in common. */
static void put_member(uint8_t *at, uint8_t *name, const struct zip_member *member)
{
    char digits[24];
    put_le16(at, VERSION_ZIP64);
    put_le16(at + 8, FIRST_DATE);
    put_le32(at + 10, member->crc);
    put_le32(at + 14, member->bytes);
    put_le32(at + 18, member->bytes);
    put_le16(at + 22, NAME_BYTES);
    (void)snprintf(digits, sizeof digits, "%08ju", (uintmax_t)member->index);
    memcpy(name, digits, NAME_BYTES);
}

static int write_local(FILE *out, struct zip_member *member)
{
    uint8_t header[LOCAL_BYTES] = {'P', 'K', 3, 4}, data[MEMBER_BYTES], crc[4];
    if (getrandom(data, member->bytes, 0) != (ssize_t)member->bytes || interrupted())
        return -EINTR;
    gcry_md_hash_buffer(GCRY_MD_CRC32, crc, data, member->bytes);
    member->crc = __builtin_bswap32(get_le32(crc));
    put_member(header + 4, header + 30, member);
    return fwrite(header, sizeof header, 1, out) && fwrite(data, member->bytes, 1, out) ? 0
                                                                                        : -errno;
}

static int write_central(FILE *out, const struct zip_member *member)
{
    uint8_t header[CENTRAL_BYTES] = {'P', 'K', 1, 2, VERSION_ZIP64};
    uint8_t *extra = header + 46 + NAME_BYTES;
    put_member(header + 6, header + 46, member);
    put_le16(header + 30, 12);
    put_le32(header + 42, UINT32_MAX);
    put_le16(extra, 1);
    put_le16(extra + 2, 8);
    put_le64(extra + 4, member->offset);
    return fwrite(header, sizeof header, 1, out) ? 0 : -errno;
}

static int write_end(FILE *out, uint64_t count, uint64_t directory)
{
    uint8_t end64[56] = {'P', 'K', 6, 6}, locator[20] = {'P', 'K', 6, 7};
    uint8_t end[22] = {'P', 'K', 5, 6};
    put_le64(end64 + 4, sizeof end64 - 12);
    put_le16(end64 + 12, VERSION_ZIP64);
    put_le16(end64 + 14, VERSION_ZIP64);
    put_le64(end64 + 24, count);
    put_le64(end64 + 32, count);
    put_le64(end64 + 40, count * CENTRAL_BYTES);
    put_le64(end64 + 48, directory);
    put_le64(locator + 8, directory + count * CENTRAL_BYTES);
    put_le32(locator + 16, 1);
    memset(end + 8, 0xff, 12);
    return fwrite(end64, sizeof end64, 1, out) && fwrite(locator, sizeof locator, 1, out) &&
                   fwrite(end, sizeof end, 1, out)
               ? 0
               : -errno;
}

int zip_file_write(FILE *out, uint64_t size)
{
    const uint64_t count = divide_up(size - END_BYTES, MEMBER_BYTES);
    const uint64_t data_bytes = size - END_BYTES - count * (LOCAL_BYTES + CENTRAL_BYTES);
    struct zip_member *members = calloc(count, sizeof *members);
    int error = members ? 0 : -ENOMEM;
    uint64_t offset = 0;
    for (uint64_t i = 0; i < count && !error; i++) {
        const uint32_t bytes = (uint32_t)(data_bytes / count + (i < data_bytes % count));
        members[i] = (struct zip_member){.index = i, .offset = offset, .bytes = bytes};
        error = write_local(out, &members[i]);
        offset += LOCAL_BYTES + bytes;
    }
    for (uint64_t i = 0; i < count && !error; i++)
        error = write_central(out, &members[i]);
    free(members);
    return error ? error : write_end(out, count, offset);
}
