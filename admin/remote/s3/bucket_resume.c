/* SPDX-License-Identifier: BSD-3-Clause */
/* The object that says how far an upload has come. */
#include "admin/remote/s3/bucket_state.h"

#include "common/hex.h"

#include <errno.h>

#define PARTIAL_BYTES_MAX (CENSUS_SHARES_MAX * SHARE_BYTES + ROOT_BYTES_MAX)

static GByteArray *fetch_newest(struct bucket *bucket, struct bucket_root *root, int *error,
                                struct problem *problem)
{
    g_autoptr(GPtrArray) versions = NULL;
    g_autoptr(GByteArray) bytes = NULL;
    *error = s3_versions(bucket->s3, PARTIAL_KEY, &versions, problem)
                 ?: s3_get(bucket->s3, versions->pdata[versions->len - 1], PARTIAL_BYTES_MAX,
                           &bytes, NULL, problem);
    bucket->has_partial = versions;
    return !*error && root_decode(bytes, root) && root->head.safe_until_ms > s3_now(bucket->s3)
               ? g_steal_pointer(&bytes)
               : NULL;
}

int partial_describe(struct bucket *bucket, json_t *listing, struct problem *problem)
{
    static const uint8_t none[FINGERPRINT_BYTES];
    struct bucket_root root;
    int error;
    g_autoptr(GByteArray) bytes = fetch_newest(bucket, &root, &error, problem);
    if (!bytes) /* to start afresh after a mere outage would cost weeks */
        return error == -EINTR || error == -ECONNRESET ? error : 0;
    const bool has_base = memcmp(root.head.base_fingerprint, none, sizeof none) != 0;
    return json_object_set_new(
        listing, "incoming",
        json_pack("{s:o, s:o*, s:I}", "snapshot",
                  hex_string(root.head.fingerprint, FINGERPRINT_BYTES), "base",
                  has_base ? hex_string(root.head.base_fingerprint, FINGERPRINT_BYTES) : NULL,
                  "cursor", (json_int_t)root.head.cursor));
}

/* `head` comes with its base, and leaves as it was stored. */
int partial_load(struct bucket *bucket, const struct stream_header *header, struct root_head *head,
                 GHashTable *shares, struct problem *problem)
{
    struct bucket_root root;
    int error;
    g_autoptr(GByteArray) bytes = fetch_newest(bucket, &root, &error, problem);
    if (error == -EINTR || error == -ECONNRESET)
        return error;
    if (!bytes || !root_is_partial_of(bytes, &header->snapshot) ||
        root.head.cursor != header->start_block || !hash_equal(root.head.base, head->base) ||
        !root.head.lock_ms != !bucket->lock_ms)
        return problem_set(problem, -ENOENT,
                           "the bucket cannot go on with '%s' from there: send it from the start",
                           header->snapshot.name);
    *head = root.head;
    g_hash_table_remove_all(shares);
    shares_add_stored(shares, root.shares, root.share_count, true);
    return 0;
}

static void put_fingerprint(const struct snapshot_record *record, uint8_t *out)
{
    json_t *text = fingerprint_of(record);
    (void)hex_decode(json_string_value(text), out, FINGERPRINT_BYTES);
    json_decref(text);
}

int partial_store(struct bucket *bucket, const struct stream_header *header, struct root_head *head,
                  GHashTable *shares, struct problem *problem)
{
    put_fingerprint(&header->snapshot, head->fingerprint);
    if (header->has_base)
        put_fingerprint(&header->base, head->base_fingerprint);
    g_autoptr(GByteArray) bytes = root_encode(head, shares, NULL, &header->snapshot);
    const int error = s3_put(bucket->s3, PARTIAL_KEY, (struct iovec[2]){{bytes->data, bytes->len}},
                             0, NULL, problem);
    bucket->has_partial = true;
    if (!error)
        partial_forget(bucket, 1);
    return error;
}

/* One that stays behind does no harm. */
void partial_forget(struct bucket *bucket, unsigned spared)
{
    g_autoptr(GPtrArray) versions = NULL;
    if (s3_versions(bucket->s3, PARTIAL_KEY, &versions, NULL) != 0)
        return;
    for (unsigned i = versions->len - spared; i-- > 0;)
        if (s3_delete(bucket->s3, versions->pdata[i], NULL) != 0)
            return;
}
