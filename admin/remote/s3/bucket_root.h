/* SPDX-License-Identifier: BSD-3-Clause */
/* The bytes of a snapshot's root, and its account of the packs that it needs. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_BUCKET_ROOT_H
#define REDOUBT_ADMIN_REMOTE_S3_BUCKET_ROOT_H

#include "admin/remote/s3/bucket_map.h"
#include "ops/replication.h"
#include "stream/stream.h"

#define ROOTS_FOLDER "snapshots/"
#define ROOT_BYTES_MAX ((size_t)256 << 10)
#define ROOT_SHARES_MAX 1024U
#define CENSUS_SHARES_MAX ((uint32_t)4 << 20)
#define SHARE_BYTES ((size_t)16)

struct root_head {
    uint64_t lock_ms, keep_ms;
    uint64_t added_bytes, blocks, lost;
    uint8_t base[HASH_BYTES]; /* the checksum of that root */
    struct bucket_ref top;
    uint64_t census;
    uint8_t census_hash[HASH_BYTES];
    uint32_t census_shares;
    bool own_in_census;

    /* Only of an upload that is under way. */
    uint64_t cursor;
    int64_t safe_until_ms;
    uint8_t fingerprint[FINGERPRINT_BYTES], base_fingerprint[FINGERPRINT_BYTES];
};

/* It points into the bytes that it was decoded from. */
struct bucket_root {
    struct root_head head;
    const uint8_t *shares;
    size_t share_count;
    const uint8_t *header; /* of a stream */
    size_t header_bytes;
    const uint8_t *checksum;
};

struct root_name {
    char key[sizeof ROOTS_FOLDER + 16 + 1 + 32];
};

#define ROOT_NAME_PART_BYTES (sizeof ROOTS_FOLDER - 1 + 16)

/* Its first ROOT_NAME_PART_BYTES depend on the snapshot's name alone. */
struct root_name root_name(const struct snapshot_record *record);
bool root_key_is_valid(const char *key);

struct pack_share {
    uint64_t pack;
    int64_t bytes;
    bool own;
};

/* A set of struct pack_share. One whose bytes come to 0 goes. */
GHashTable *shares_new(void);
void shares_add(GHashTable *shares, uint64_t pack, int64_t bytes, bool own);
void shares_add_stored(GHashTable *shares, const uint8_t *stored, size_t count, bool keep_own);

/* Adds the census that `head` names, if any. -EBADMSG if that is missing or damaged. */
int shares_add_census(GHashTable *shares, struct pack_reader *packs, const struct root_head *head,
                      struct problem *problem);

/* Moves shares into a pack, to be stored, and makes that the census of `head`. */
struct pack_draft *shares_to_census(GHashTable *shares, struct root_head *head);

/* With a `header`, a root. Without, the mark of an upload under way, under the record's checksum.
 */
GByteArray *root_encode(const struct root_head *head, GHashTable *shares, const GByteArray *header,
                        const struct snapshot_record *record);

/* False if it breaks the format. The checksum is for the next two to check. */
bool root_decode(const GByteArray *bytes, struct bucket_root *root);
bool root_is_whole(const GByteArray *bytes);
bool root_is_partial_of(const GByteArray *bytes, const struct snapshot_record *record);

#endif
