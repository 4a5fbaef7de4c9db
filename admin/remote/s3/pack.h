/* SPDX-License-Identifier: BSD-3-Clause */
/* Packs, as docs/internals/format-s3.md has them: making one, and reading items by their places. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_PACK_H
#define REDOUBT_ADMIN_REMOTE_S3_PACK_H

#include "admin/remote/s3/s3_calls.h"
#include "admin/remote/s3/zeroed.h"

#define PACKS_FOLDER "packs/"
#define PACK_ITEMS_MAX 32768U
#define PACK_BYTES_MAX ((size_t)128 << 20)
#define PLACE_BYTES ((size_t)12)

/* Lower kinds are nodes of that level. */
#define ITEM_BLOCK 7U
#define ITEM_CENSUS 8U

struct pack_place {
    uint64_t pack; /* 0 for none */
    uint32_t offset;
};

struct pack_place place_decode(const uint8_t in[PLACE_BYTES]);
void place_encode(struct pack_place place, uint8_t out[PLACE_BYTES]);

static inline bool place_equal(struct pack_place a, struct pack_place b)
{
    return a.pack == b.pack && a.offset == b.offset;
}

struct pack_name {
    char key[sizeof PACKS_FOLDER + 16];
};

struct pack_name pack_name(uint64_t id);
uint64_t pack_id_of(const char *key); /* 0 unless it is a pack's */

struct pack_item {
    uint64_t block;
    unsigned kind;
    uint32_t offset, length;
    uint64_t position; /* in the stored object */
};

struct pack_draft {
    uint64_t id;
    unsigned count;
    GByteArray *index, *items;
};

/* An original under a new id, or with `copy_of` a copy. */
struct pack_draft *pack_draft_new(uint64_t copy_of, size_t expected_bytes);
void pack_draft_free(void *draft); /* takes NULL */
void pack_draft_copy(struct pack_draft *draft, const struct pack_item *item, const void *bytes);
struct pack_place pack_draft_add(struct pack_draft *draft, unsigned kind, uint64_t block,
                                 const void *bytes, size_t length);
int pack_draft_store(struct s3 *s3, const struct pack_draft *draft, int64_t until_ms,
                     struct s3_version **stored, struct problem *problem);

/* An array of struct pack_item from the first bytes of a pack; NULL if they hold no index. */
GArray *pack_index_parse(const uint8_t *bytes, size_t length);
int pack_index_fetch(struct s3 *s3, const struct s3_version *pack, GArray **items,
                     struct problem *problem); /* -EBADMSG if it has none */

/* Remembers where some packs are. Thread-safe. */
struct pack_reader;

struct pack_reader *pack_reader_new(struct s3 *s3);
void pack_reader_free(struct pack_reader *reader); /* takes NULL */

struct pack_piece {
    struct pack_place place;
    size_t length;
    uint8_t *into;
};

/*
 * Reads an array of struct pack_piece in few requests, and reorders it. What the bucket does not
 * have reads as zeros, which the caller's digest or checksum then refuses.
 */
int pack_read(struct pack_reader *reader, GArray *pieces, struct problem *problem);
int pack_read_one(struct pack_reader *reader, struct pack_piece piece, struct problem *problem);

#endif
