/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/trees/ledger_contents.h"

#include "common/bytes.h"

#define PIECES_MIN 16
#define PIECE_BYTES_MAX ((uint64_t)64 << 10)
#define WIDELY_SHARE 8 /* one byte in so many */

/* Pieces of equal size, from the very start to the very end. They may overlap a little. */
struct pieces {
    uint64_t length, count;
    size_t bytes;
};

static struct pieces pieces_of(uint64_t length, uint64_t effort)
{
    const uint64_t wanted = min_u64(length, effort);
    const uint64_t bytes = min_u64(length > effort ? effort / PIECES_MIN : length, PIECE_BYTES_MAX);
    return (struct pieces){length, bytes ? divide_up(wanted, bytes) : 0, bytes};
}

static bool read_piece(struct ledger *ledger, const struct version *version, struct pieces pieces,
                       uint64_t index, uint8_t *buffer)
{
    struct file_tree *tree = version->step->tree;
    const uint64_t last = pieces.length - pieces.bytes;
    const uint64_t offset =
        index + 1 == pieces.count ? last : index * divide_up(last, pieces.count - 1);
    ledger->spent += pieces.bytes;
    return tree->calls->read(tree, version->file, buffer, pieces.bytes, min_u64(offset, last)) ==
           (ssize_t)pieces.bytes;
}

uint64_t contents_digest(struct ledger *ledger, const struct version *version)
{
    const struct pieces pieces = pieces_of(version->size, EFFORT_SHALLOW);
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    uint8_t buffer[PIECE_BYTES_MAX], digest[32];
    size_t length = sizeof digest;
    for (uint64_t i = 0; i < pieces.count; i++) {
        if (!read_piece(ledger, version, pieces, i, buffer))
            return 0;
        g_checksum_update(checksum, buffer, (gssize)pieces.bytes);
    }
    g_checksum_get_digest(checksum, digest, &length);
    return get_le64(digest) | 1;
}

/* It stops once `enough` bytes differ. -1 if one cannot be read. */
static int64_t count_differences(struct ledger *ledger, const struct version *a,
                                 const struct version *b, struct pieces pieces, uint64_t enough)
{
    uint8_t left[PIECE_BYTES_MAX], right[PIECE_BYTES_MAX];
    uint64_t count = 0;
    for (uint64_t i = 0; i < pieces.count && count < enough; i++) {
        if (!read_piece(ledger, a, pieces, i, left) || !read_piece(ledger, b, pieces, i, right))
            return -1;
        if (memcmp(left, right, pieces.bytes) == 0)
            continue;
        for (size_t at = 0; at < pieces.bytes; at++)
            count += left[at] != right[at];
    }
    return (int64_t)count;
}

bool contents_match(struct ledger *ledger, const struct version *a, const struct version *b,
                    uint64_t length, uint64_t effort)
{
    return count_differences(ledger, a, b, pieces_of(length, effort), 1) == 0;
}

bool contents_differ_widely(struct ledger *ledger, const struct version *a, const struct version *b,
                            uint64_t length, uint64_t effort)
{
    const struct pieces pieces = pieces_of(length, effort);
    const uint64_t enough = pieces.count * pieces.bytes / WIDELY_SHARE + 1;
    return count_differences(ledger, a, b, pieces, enough) >= (int64_t)enough;
}
