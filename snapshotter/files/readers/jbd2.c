/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The journal is a ring of transactions. Each has descriptor blocks, whose tags name the home of
 * the copies that follow, then a commit block. Revoke blocks among them cancel the copies in this
 * and all earlier transactions. The log ends at the first block that does not continue it.
 *
 * The scan skips the copies, which are most of the journal, and checks each when it is read. Only
 * with asynchronous commits can a commit block precede its copies, so only then are they all read.
 * Fast commits are not replayed: they hold what was synced since the last whole transaction.
 */
#include "snapshotter/files/readers/jbd2.h"

#include <errno.h>
#include <ext2fs/ext2fs.h>

#include "common/bytes.h"

#define MAGIC 0xc03b3998U

enum block_type {
    DESCRIPTOR = 1,
    COMMIT,
    SUPERBLOCK_V1,
    SUPERBLOCK_V2,
    REVOKE,
};

enum jbd2_feature {
    HAS_REVOKES = 1,
    HAS_64BIT = 2,
    HAS_ASYNC_COMMIT = 4,
    HAS_CHECKSUM_V2 = 8,
    HAS_CHECKSUM_V3 = 16,
    HAS_FAST_COMMIT = 32,
    KNOWN_FEATURES = 63,
};

enum tag_flag {
    TAG_ESCAPED = 1,
    TAG_SAME_UUID = 2,
    TAG_LAST = 8,
};

enum {
    HEADER_BYTES = 12,
    UUID_BYTES = 16,
    COMMIT_CHECKSUM_AT = 16,
    COMMIT_BYTES = 60,
    SUPERBLOCK_BYTES = 1024,
    DEFAULT_FAST_COMMIT_BLOCKS = 256,
    /* Eight times the blocks of the largest journal that mke2fs makes unasked. */
    MAX_RECORDS = 1 << 21,
    END_OF_LOG = 1,
};

/* A copy of a block, or its revocation. */
struct jbd2_record {
    uint64_t block; /* first, as the key in `newest` */
    uint32_t position, sequence, checksum;
    bool escaped, revoked;
};

struct jbd2_transaction {
    uint32_t position, length;
    uint32_t first_record, records;
};

/* What must be equal for two journals' blocks to mean the same. */
struct jbd2_format {
    uint32_t block_size, features, seed;
    uint32_t first, end; /* the ring */
    uint32_t has_checksum_v1;
};

struct jbd2 {
    struct disk *disk;
    struct jbd2_format format;
    GArray *runs, *transactions, *records;
    uint32_t first_sequence;
    GHashTable *newest;
};

struct jbd2_scan {
    struct jbd2 *journal;
    uint32_t position, sequence;
    uint32_t passed; /* blocks, which ends a ring that has no end */
    uint32_t checksum_v1;
    uint8_t *block, *copy;
};

static bool has_checksums(const struct jbd2_format *format)
{
    return format->features & (HAS_CHECKSUM_V2 | HAS_CHECKSUM_V3);
}

static const struct jbd2_run *run_at(const struct jbd2 *journal, uint32_t position)
{
    const struct jbd2_run *runs = &g_array_index(journal->runs, struct jbd2_run, 0);
    size_t low = 0, high = journal->runs->len;

    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;

        if (runs[middle].position <= position)
            low = middle;
        else
            high = middle;
    }
    return &runs[low];
}

static uint64_t offset_of(const struct jbd2 *journal, uint32_t position)
{
    const struct jbd2_run *run = run_at(journal, position);

    return (run->block + (position - run->position)) * journal->format.block_size;
}

static int read_at(const struct jbd2 *journal, uint32_t position, uint8_t *buffer)
{
    return journal->disk->read(journal->disk, buffer, journal->format.block_size,
                               offset_of(journal, position));
}

static uint32_t ahead(const struct jbd2_format *format, uint32_t position, uint32_t blocks)
{
    uint64_t within = (uint64_t)position - format->first + blocks;

    return format->first + (uint32_t)(within % (format->end - format->first));
}

/* Whether the checksum at `field` is that of the bytes, with zeros in its own place. */
static bool is_sealed(uint32_t seed, const uint8_t *bytes, size_t length, size_t field)
{
    static const uint8_t zeros[4];
    uint32_t sum = ext2fs_crc32c_le(seed, bytes, field);

    sum = ext2fs_crc32c_le(sum, zeros, sizeof zeros);
    sum = ext2fs_crc32c_le(sum, bytes + field + 4, length - field - 4);
    return sum == get_be32(bytes + field);
}

static bool copy_is_intact(const struct jbd2_format *format, const struct jbd2_record *record,
                           const uint8_t *copy)
{
    uint32_t sequence = htobe32(record->sequence), sum;

    if (!has_checksums(format))
        return true;
    sum = ext2fs_crc32c_le(format->seed, (const uint8_t *)&sequence, sizeof sequence);
    sum = ext2fs_crc32c_le(sum, copy, format->block_size);
    return record->checksum == (format->features & HAS_CHECKSUM_V3 ? sum : sum & 0xffff);
}

/* The bytes of a descriptor or revoke block that come before its checksum. */
static size_t usable_bytes(const struct jbd2_format *format)
{
    return format->block_size - (has_checksums(format) ? 4 : 0);
}

static bool tail_is_intact(const struct jbd2_format *format, const uint8_t *block)
{
    return !has_checksums(format) ||
           is_sealed(format->seed, block, format->block_size, usable_bytes(format));
}

static int advance(struct jbd2_scan *scan, uint32_t blocks)
{
    const struct jbd2_format *format = &scan->journal->format;

    if (blocks > format->end - format->first - scan->passed)
        return END_OF_LOG;
    scan->passed += blocks;
    scan->position = ahead(format, scan->position, blocks);
    return 0;
}

static int add_records(struct jbd2 *journal, const struct jbd2_record *records, uint32_t count)
{
    if (count > MAX_RECORDS - journal->records->len)
        return -ENOTSUP;
    g_array_append_vals(journal->records, records, count);
    return 0;
}

static size_t tag_bytes(const struct jbd2_format *format)
{
    if (format->features & HAS_CHECKSUM_V3)
        return 16;
    return 8 + (format->features & HAS_CHECKSUM_V2 ? 2 : 0) +
           (format->features & HAS_64BIT ? 4 : 0);
}

static bool sums_transactions(const struct jbd2_format *format)
{
    return format->has_checksum_v1 && format->features & HAS_ASYNC_COMMIT;
}

static int check_copy(struct jbd2_scan *scan, const struct jbd2_record *record)
{
    const struct jbd2_format *format = &scan->journal->format;
    int error = read_at(scan->journal, record->position, scan->copy);

    if (error)
        return error;
    if (sums_transactions(format))
        scan->checksum_v1 = ext2fs_crc32_be(scan->checksum_v1, scan->copy, format->block_size);
    return copy_is_intact(format, record, scan->copy) ? 0 : END_OF_LOG;
}

static int scan_tag(struct jbd2_scan *scan, const uint8_t *tag)
{
    const struct jbd2_format *format = &scan->journal->format;
    struct jbd2_record record = {
        .block = get_be32(tag),
        .position = scan->position,
        .sequence = scan->sequence,
        .checksum = format->features & HAS_CHECKSUM_V3 ? get_be32(tag + 12) : get_be16(tag + 4),
        .escaped = get_be16(tag + 6) & TAG_ESCAPED,
    };
    int result = advance(scan, 1);

    if (format->features & HAS_64BIT)
        record.block |= (uint64_t)get_be32(tag + 8) << 32;
    if (!result && format->features & HAS_ASYNC_COMMIT)
        result = check_copy(scan, &record);
    return result ? result : add_records(scan->journal, &record, 1);
}

static int scan_descriptor(struct jbd2_scan *scan)
{
    const struct jbd2_format *format = &scan->journal->format;
    size_t size = tag_bytes(format);

    if (!tail_is_intact(format, scan->block))
        return END_OF_LOG;
    if (sums_transactions(format))
        scan->checksum_v1 = ext2fs_crc32_be(scan->checksum_v1, scan->block, format->block_size);
    for (size_t at = HEADER_BYTES; at + size <= usable_bytes(format);) {
        uint16_t flags = get_be16(scan->block + at + 6);
        int result = scan_tag(scan, scan->block + at);

        if (result || flags & TAG_LAST)
            return result;
        at += size + (flags & TAG_SAME_UUID ? 0 : UUID_BYTES);
    }
    return 0;
}

static int scan_revokes(struct jbd2_scan *scan)
{
    const struct jbd2_format *format = &scan->journal->format;
    size_t size = format->features & HAS_64BIT ? 8 : 4;
    size_t used = get_be32(scan->block + HEADER_BYTES);
    int error = 0;

    if (!tail_is_intact(format, scan->block) || used > usable_bytes(format))
        return END_OF_LOG;
    for (size_t at = HEADER_BYTES + 4; !error && at + size <= used; at += size) {
        struct jbd2_record record = {
            .block = get_be32(scan->block + at), .sequence = scan->sequence, .revoked = true};

        if (size == 8)
            record.block = record.block << 32 | get_be32(scan->block + at + 4);
        error = add_records(scan->journal, &record, 1);
    }
    return error;
}

static bool commit_is_intact(struct jbd2_scan *scan)
{
    const struct jbd2_format *format = &scan->journal->format;

    if (sums_transactions(format))
        return get_be32(scan->block + COMMIT_CHECKSUM_AT) == scan->checksum_v1;
    if (!has_checksums(format))
        return true;
    /* The rest was written as zeros, and Linux accepts a commit of which it is missing. */
    memset(scan->block + COMMIT_BYTES, 0, format->block_size - COMMIT_BYTES);
    return is_sealed(format->seed, scan->block, format->block_size, COMMIT_CHECKSUM_AT);
}

/* Returns 0 once the commit block is passed. */
static int read_transaction(struct jbd2_scan *scan)
{
    scan->checksum_v1 = UINT32_MAX;
    for (;;) {
        int result = read_at(scan->journal, scan->position, scan->block);

        if (result)
            return result;
        if (get_be32(scan->block) != MAGIC || get_be32(scan->block + 8) != scan->sequence ||
            advance(scan, 1))
            return END_OF_LOG;
        switch (get_be32(scan->block + 4)) {
        case DESCRIPTOR:
            result = scan_descriptor(scan);
            break;
        case REVOKE:
            result = scan_revokes(scan);
            break;
        case COMMIT:
            return commit_is_intact(scan) ? 0 : END_OF_LOG;
        default:
            return END_OF_LOG;
        }
        if (result)
            return result;
    }
}

static bool is_untouched(const struct jbd2 *journal, const struct jbd2_transaction *transaction,
                         struct range_list changed)
{
    const struct jbd2_format *format = &journal->format;
    uint32_t position = transaction->position, left = transaction->length;

    while (left) {
        const struct jbd2_run *run = run_at(journal, position);
        uint64_t end = min_u64(run->position + run->length, format->end);
        uint32_t blocks = (uint32_t)min_u64(left, end - position);

        if (ranges_meet(changed, offset_of(journal, position),
                        (uint64_t)blocks * format->block_size))
            return false;
        position = ahead(format, position, blocks);
        left -= blocks;
    }
    return true;
}

/* The transaction that comes next, if `earlier` has read the same bytes. */
static const struct jbd2_transaction *known_transaction(const struct jbd2_scan *scan,
                                                        const struct jbd2 *earlier,
                                                        struct range_list changed)
{
    const struct jbd2_transaction *known;

    if (!earlier || scan->sequence - earlier->first_sequence >= earlier->transactions->len)
        return NULL;
    known = &g_array_index(earlier->transactions, struct jbd2_transaction,
                           scan->sequence - earlier->first_sequence);
    return known->position == scan->position && is_untouched(earlier, known, changed) ? known
                                                                                      : NULL;
}

static int take_transaction(struct jbd2_scan *scan, const struct jbd2 *earlier,
                            const struct jbd2_transaction *known)
{
    int result = advance(scan, known->length);

    if (result || !known->records)
        return result;
    return add_records(scan->journal,
                       &g_array_index(earlier->records, struct jbd2_record, known->first_record),
                       known->records);
}

static int scan_log(struct jbd2_scan *scan, const struct jbd2 *earlier, struct range_list changed)
{
    struct jbd2 *journal = scan->journal;

    for (;; scan->sequence++) {
        const struct jbd2_transaction *known = known_transaction(scan, earlier, changed);
        struct jbd2_transaction next = {.position = scan->position,
                                        .first_record = journal->records->len};
        uint32_t passed = scan->passed;
        int result = known ? take_transaction(scan, earlier, known) : read_transaction(scan);

        if (result) {
            g_array_set_size(journal->records, next.first_record);
            return result == END_OF_LOG ? 0 : result;
        }
        if (journal->transactions->len == MAX_RECORDS)
            return -ENOTSUP;
        next.length = scan->passed - passed;
        next.records = journal->records->len - next.first_record;
        g_array_append_val(journal->transactions, next);
    }
}

static int read_features(struct jbd2_format *format, const uint8_t *super)
{
    format->has_checksum_v1 = get_be32(super + 0x24) & 1;
    format->features = get_be32(super + 0x28);
    if (format->features & ~KNOWN_FEATURES)
        return -ENOTSUP;
    /* Linux sets this one at the first revoke, and it changes the meaning of nothing. */
    format->features &= ~HAS_REVOKES;
    if (has_checksums(format)) {
        if (!is_sealed(UINT32_MAX, super, SUPERBLOCK_BYTES, 0xfc))
            return -EUCLEAN;
        format->seed = ext2fs_crc32c_le(UINT32_MAX, super + 0x30, UUID_BYTES);
    }
    if (format->features & HAS_FAST_COMMIT) {
        uint32_t reserved = get_be32(super + 0x54);

        format->end = excess(format->end, reserved ? reserved : DEFAULT_FAST_COMMIT_BLOCKS);
    }
    return 0;
}

/* Leaves the position at 0 if the log is empty. */
static int read_superblock(struct jbd2_scan *scan)
{
    struct jbd2 *journal = scan->journal;
    struct jbd2_format *format = &journal->format;
    const struct jbd2_run *last = run_at(journal, UINT32_MAX);
    const uint8_t *super = scan->block;
    int error = read_at(journal, 0, scan->block);
    uint32_t type;

    if (error)
        return error;
    type = get_be32(super + 4);
    format->end = get_be32(super + 0x10);
    format->first = get_be32(super + 0x14);
    journal->first_sequence = scan->sequence = get_be32(super + 0x18);
    scan->position = get_be32(super + 0x1c);
    if (get_be32(super) != MAGIC || (type != SUPERBLOCK_V1 && type != SUPERBLOCK_V2) ||
        get_be32(super + 0xc) != format->block_size || format->end > last->position + last->length)
        return -EUCLEAN;
    if (type == SUPERBLOCK_V2 && (error = read_features(format, super)))
        return error;
    if (scan->position && (scan->position < format->first || scan->position >= format->end))
        return -EUCLEAN;
    return format->first ? 0 : -EUCLEAN;
}

static bool same_layout(const struct jbd2 *one, const struct jbd2 *other)
{
    return memcmp(&one->format, &other->format, sizeof one->format) == 0 &&
           one->runs->len == other->runs->len &&
           memcmp(one->runs->data, other->runs->data, one->runs->len * sizeof(struct jbd2_run)) ==
               0;
}

/* Whoever wrote the journal chose the numbers, and must not be able to make them collide. */
static guint hash_block(gconstpointer block)
{
    return (guint)mix_u64(*(const uint64_t *)block ^ (uintptr_t)&hash_block);
}

static void index_records(struct jbd2 *journal)
{
    for (guint i = 0; i < journal->records->len; i++) {
        struct jbd2_record *record = &g_array_index(journal->records, struct jbd2_record, i);
        const struct jbd2_record *last = g_hash_table_lookup(journal->newest, record);

        if (!last || !last->revoked || last->sequence != record->sequence)
            g_hash_table_add(journal->newest, record);
    }
}

// NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not follow g_autofree
int jbd2_scan(struct disk *disk, uint32_t block_size, GArray *runs, const struct jbd2 *earlier,
              struct range_list changed, struct jbd2 **result)
{
    g_autofree uint8_t *buffers = g_malloc(2 * (size_t)block_size);
    struct jbd2 *journal = g_new(struct jbd2, 1);
    struct jbd2_scan scan = {.journal = journal, .block = buffers, .copy = buffers + block_size};
    int error;

    *journal = (struct jbd2){
        .disk = disk,
        .format.block_size = block_size,
        .runs = g_array_ref(runs),
        .transactions = g_array_new(false, false, sizeof(struct jbd2_transaction)),
        .records = g_array_new(false, false, sizeof(struct jbd2_record)),
        .newest = g_hash_table_new(hash_block, g_int64_equal),
    };
    error = runs->len ? read_superblock(&scan) : -EUCLEAN;
    if (!error && scan.position)
        error = scan_log(&scan, earlier && same_layout(journal, earlier) ? earlier : NULL, changed);
    if (error) {
        jbd2_free(journal);
        return error;
    }
    index_records(journal);
    *result = journal;
    return 0;
}
// NOLINTEND(clang-analyzer-unix.Malloc)

void jbd2_free(struct jbd2 *journal)
{
    if (!journal)
        return;
    g_hash_table_unref(journal->newest);
    g_array_unref(journal->records);
    g_array_unref(journal->transactions);
    g_array_unref(journal->runs);
    g_free(journal);
}

static const struct jbd2_record *newest_copy(const struct jbd2 *journal, uint64_t block)
{
    const struct jbd2_record *record =
        journal ? g_hash_table_lookup(journal->newest, &block) : NULL;

    return record && !record->revoked ? record : NULL;
}

bool jbd2_holds(const struct jbd2 *journal, uint64_t block)
{
    return newest_copy(journal, block);
}

int jbd2_read(const struct jbd2 *journal, uint64_t block, uint8_t *buffer)
{
    const struct jbd2_record *record = newest_copy(journal, block);
    int error = record ? read_at(journal, record->position, buffer) : -ENOENT;

    if (error)
        return error;
    if (!copy_is_intact(&journal->format, record, buffer))
        return -EUCLEAN;
    /* A copy that began like one of the journal's own blocks was stored with zeros there. */
    if (record->escaped)
        put_le32(buffer, GUINT32_SWAP_LE_BE(MAGIC));
    return 0;
}

void jbd2_list(const struct jbd2 *journal, GArray *blocks)
{
    GHashTableIter each;
    gpointer key;

    if (!journal)
        return;
    g_hash_table_iter_init(&each, journal->newest);
    while (g_hash_table_iter_next(&each, &key, NULL)) {
        const struct jbd2_record *record = key;

        if (!record->revoked)
            g_array_append_vals(blocks, &record->block, 1);
    }
}

bool jbd2_same_block(const struct jbd2 *one, const struct jbd2 *other, uint64_t block,
                     uint32_t block_size, struct range_list changed)
{
    const struct jbd2_record *a = newest_copy(one, block), *b = newest_copy(other, block);
    uint64_t offset = a ? offset_of(one, a->position) : block * block_size;

    if (!a != !b)
        return false;
    if (a && (offset != offset_of(other, b->position) || a->escaped != b->escaped ||
              a->sequence != b->sequence || a->checksum != b->checksum))
        return false;
    return !ranges_meet(changed, offset, block_size);
}
