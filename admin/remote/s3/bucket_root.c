/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/bucket_root.h"

#include "common/bytes.h"
#include "common/hex.h"

#include <errno.h>
#include <pthread.h>

static const uint8_t MAGIC[8] = {'R', 'D', 'B', 'T', 'R', 'O', 'O', 'T'};
static const char CENSUS_LABEL[] = "redoubt bucket census";

enum root_offset {
    ROOT_LOCK = 8,
    ROOT_KEEP = 16,
    ROOT_ADDED = 24,
    ROOT_BLOCKS = 32,
    ROOT_LOST = 40,
    ROOT_BASE = 48,
    ROOT_TOP_DIGEST = 80,
    ROOT_TOP_PLACE = 112,
    ROOT_SHARE_COUNT = 124,
    ROOT_CENSUS = 128,
    ROOT_CENSUS_HASH = 136,
    ROOT_CENSUS_SHARES = 168,
    ROOT_OWN_IN_CENSUS = 172,
    ROOT_CURSOR = 176,
    ROOT_SAFE_UNTIL = 184,
    ROOT_FINGERPRINT = 192,
    ROOT_BASE_FINGERPRINT = 208,
    ROOT_SHARES = 224,
};

struct root_name root_name(const struct snapshot_record *record)
{
    struct root_name name = {ROOTS_FOLDER};
    uint8_t encoded[SNAPSHOT_RECORD_BYTES], hash[HASH_BYTES];
    hash_labelled("redoubt bucket name", record->name, strlen(record->name), hash);
    hex_encode(hash, 8, name.key + strlen(ROOTS_FOLDER));
    name.key[ROOT_NAME_PART_BYTES] = '-';
    snapshot_record_encode(record, encoded);
    hash_labelled("redoubt bucket token", encoded, sizeof encoded, hash);
    hex_encode(hash, 16, name.key + ROOT_NAME_PART_BYTES + 1);
    return name;
}

bool root_key_is_valid(const char *key)
{
    return strlen(key) == sizeof(struct root_name) - 1 && g_str_has_prefix(key, ROOTS_FOLDER) &&
           strspn(key + strlen(ROOTS_FOLDER), HEX_ALPHABET) == 16 &&
           key[ROOT_NAME_PART_BYTES] == '-' &&
           strspn(key + ROOT_NAME_PART_BYTES + 1, HEX_ALPHABET) == 32;
}

static uint64_t hash_seed;

static void draw_seed(void)
{
    hash_seed = (uint64_t)g_random_int() << 32 | g_random_int();
}

/* A forged census chooses its ids, and must not make them collide. */
static unsigned hash_of_pack(const void *id)
{
    return (unsigned)(mix_u64(mix_u64(*(const uint64_t *)id ^ hash_seed) + hash_seed) >> 32);
}

GHashTable *shares_new(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, draw_seed);
    return g_hash_table_new_full(hash_of_pack, g_int64_equal, g_free, NULL);
}

void shares_add(GHashTable *shares, uint64_t pack, int64_t bytes, bool own)
{
    struct pack_share *share = g_hash_table_lookup(shares, &pack);
    if (!share) {
        share = g_memdup2(&(struct pack_share){.pack = pack}, sizeof *share);
        g_hash_table_add(shares, share);
    }
    share->bytes += bytes;
    share->own |= own;
    if (!share->bytes)
        g_hash_table_remove(shares, &pack);
}

void shares_add_stored(GHashTable *shares, const uint8_t *stored, size_t count, bool keep_own)
{
    for (; count--; stored += SHARE_BYTES)
        shares_add(shares, get_le64(stored), (int32_t)get_le32(stored + 8),
                   keep_own && get_le32(stored + 12));
}

int shares_add_census(GHashTable *shares, struct pack_reader *packs, const struct root_head *head,
                      struct problem *problem)
{
    if (!head->census)
        return 0;
    const size_t length = head->census_shares * SHARE_BYTES;
    g_autofree uint8_t *stored = zeroed(length);
    uint8_t hash[HASH_BYTES];
    const int error =
        pack_read_one(packs, (struct pack_piece){{head->census, 0}, length, stored}, problem);
    if (error)
        return error;
    hash_labelled(CENSUS_LABEL, stored, length, hash);
    if (!hash_equal(hash, head->census_hash))
        return problem_set(problem, -EBADMSG,
                           "the object %s is damaged or missing: replicate to a new prefix",
                           pack_name(head->census).key);
    shares_add_stored(shares, stored, head->census_shares, head->own_in_census);
    return 0;
}

static void append_share(GByteArray *out, const struct pack_share *share)
{
    uint8_t stored[SHARE_BYTES];
    put_le64(stored, share->pack);
    put_le32(stored + 8, (uint32_t)share->bytes);
    put_le32(stored + 12, share->own);
    g_byte_array_append(out, stored, sizeof stored);
}

/* A root's own shares stay if they are few, so that a sweep seldom needs its census. */
struct pack_draft *shares_to_census(GHashTable *shares, struct root_head *head)
{
    g_autoptr(GByteArray) stored = g_byte_array_new();
    unsigned own = 0;
    GHashTableIter walk;
    void *share;
    for (g_hash_table_iter_init(&walk, shares); g_hash_table_iter_next(&walk, &share, NULL);)
        own += ((struct pack_share *)share)->own;
    head->own_in_census = own > ROOT_SHARES_MAX / 2;
    for (g_hash_table_iter_init(&walk, shares); g_hash_table_iter_next(&walk, &share, NULL);) {
        if (head->own_in_census || !((struct pack_share *)share)->own) {
            append_share(stored, share);
            g_hash_table_iter_remove(&walk);
        }
    }
    struct pack_draft *draft = pack_draft_new(0, stored->len);
    head->census = pack_draft_add(draft, ITEM_CENSUS, 0, stored->data, stored->len).pack;
    head->census_shares = (uint32_t)(stored->len / SHARE_BYTES);
    hash_labelled(CENSUS_LABEL, stored->data, stored->len, head->census_hash);
    return draft;
}

static void checksum_of(const uint8_t *bytes, size_t length, const struct snapshot_record *record,
                        uint8_t out[HASH_BYTES])
{
    g_autofree uint8_t *hashed = zeroed(length + SNAPSHOT_RECORD_BYTES);
    memcpy(hashed, bytes, length);
    if (record)
        snapshot_record_encode(record, hashed + length);
    hash_labelled("redoubt bucket root", hashed, length + (record ? SNAPSHOT_RECORD_BYTES : 0),
                  out);
}

GByteArray *root_encode(const struct root_head *head, GHashTable *shares, const GByteArray *header,
                        const struct snapshot_record *record)
{
    uint8_t out[ROOT_SHARES] = {0}, checksum[HASH_BYTES];
    memcpy(out, MAGIC, sizeof MAGIC);
    put_le64(out + ROOT_LOCK, head->lock_ms);
    put_le64(out + ROOT_KEEP, head->keep_ms);
    put_le64(out + ROOT_ADDED, head->added_bytes);
    put_le64(out + ROOT_BLOCKS, head->blocks);
    put_le64(out + ROOT_LOST, head->lost);
    memcpy(out + ROOT_BASE, head->base, HASH_BYTES);
    memcpy(out + ROOT_TOP_DIGEST, head->top.digest, HASH_BYTES);
    place_encode(head->top.place, out + ROOT_TOP_PLACE);
    put_le32(out + ROOT_SHARE_COUNT, g_hash_table_size(shares));
    put_le64(out + ROOT_CENSUS, head->census);
    memcpy(out + ROOT_CENSUS_HASH, head->census_hash, HASH_BYTES);
    put_le32(out + ROOT_CENSUS_SHARES, head->census_shares);
    put_le32(out + ROOT_OWN_IN_CENSUS, head->own_in_census);
    if (!header) {
        put_le64(out + ROOT_CURSOR, head->cursor);
        put_le64(out + ROOT_SAFE_UNTIL, (uint64_t)head->safe_until_ms);
        memcpy(out + ROOT_FINGERPRINT, head->fingerprint, FINGERPRINT_BYTES);
        memcpy(out + ROOT_BASE_FINGERPRINT, head->base_fingerprint, FINGERPRINT_BYTES);
    }
    GByteArray *bytes = g_byte_array_append(g_byte_array_new(), out, sizeof out);
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, shares);
    for (void *share; g_hash_table_iter_next(&walk, &share, NULL);)
        append_share(bytes, share);
    if (header)
        g_byte_array_append(bytes, header->data, header->len);
    checksum_of(bytes->data, bytes->len, header ? NULL : record, checksum);
    return g_byte_array_append(bytes, checksum, sizeof checksum);
}

static void decode_head(const uint8_t *in, struct root_head *head)
{
    *head = (struct root_head){
        .lock_ms = min_u64(get_le64(in + ROOT_LOCK), LOCK_MS_MAX),
        .keep_ms = min_u64(get_le64(in + ROOT_KEEP), LOCK_MS_MAX),
        .added_bytes = min_u64(get_le64(in + ROOT_ADDED), VOLUME_SIZE_MAX),
        .blocks = min_u64(get_le64(in + ROOT_BLOCKS), VOLUME_BLOCKS_MAX),
        .lost = min_u64(get_le64(in + ROOT_LOST), VOLUME_BLOCKS_MAX),
        .top.place = place_decode(in + ROOT_TOP_PLACE),
        .census = get_le64(in + ROOT_CENSUS),
        .census_shares = get_le32(in + ROOT_CENSUS_SHARES),
        .own_in_census = get_le32(in + ROOT_OWN_IN_CENSUS),
        .cursor = min_u64(get_le64(in + ROOT_CURSOR), VOLUME_BLOCKS_MAX),
        .safe_until_ms = (int64_t)get_le64(in + ROOT_SAFE_UNTIL),
    };
    memcpy(head->base, in + ROOT_BASE, HASH_BYTES);
    memcpy(head->top.digest, in + ROOT_TOP_DIGEST, HASH_BYTES);
    memcpy(head->census_hash, in + ROOT_CENSUS_HASH, HASH_BYTES);
    memcpy(head->fingerprint, in + ROOT_FINGERPRINT, FINGERPRINT_BYTES);
    memcpy(head->base_fingerprint, in + ROOT_BASE_FINGERPRINT, FINGERPRINT_BYTES);
}

bool root_decode(const GByteArray *bytes, struct bucket_root *root)
{
    if (bytes->len < ROOT_SHARES + HASH_BYTES || memcmp(bytes->data, MAGIC, sizeof MAGIC) != 0)
        return false;
    decode_head(bytes->data, &root->head);
    root->share_count = get_le32(bytes->data + ROOT_SHARE_COUNT);
    if (root->share_count > (bytes->len - ROOT_SHARES - HASH_BYTES) / SHARE_BYTES ||
        root->head.census_shares > CENSUS_SHARES_MAX ||
        !root->head.census != !root->head.census_shares)
        return false;
    root->shares = bytes->data + ROOT_SHARES;
    root->header = root->shares + root->share_count * SHARE_BYTES;
    root->checksum = bytes->data + bytes->len - HASH_BYTES;
    root->header_bytes = (size_t)(root->checksum - root->header);
    return true;
}

bool root_is_partial_of(const GByteArray *bytes, const struct snapshot_record *record)
{
    uint8_t checksum[HASH_BYTES];
    if (bytes->len <= HASH_BYTES)
        return false;
    checksum_of(bytes->data, bytes->len - HASH_BYTES, record, checksum);
    return hash_equal(checksum, bytes->data + bytes->len - HASH_BYTES);
}

bool root_is_whole(const GByteArray *bytes)
{
    return root_is_partial_of(bytes, NULL);
}
