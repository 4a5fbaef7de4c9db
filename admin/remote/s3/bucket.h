/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A replica in an S3 bucket. It answers the operations of a link, and those that list snapshots and
 * read them, so that the commands treat it as any other. docs/internals/format-s3.md has the
 * layout.
 */
#ifndef REDOUBT_ADMIN_REMOTE_S3_BUCKET_H
#define REDOUBT_ADMIN_REMOTE_S3_BUCKET_H

#include "control/client.h"

#define OBJECT_BYTES_DEFAULT ((uint64_t)32 << 20)

struct bucket_options {
    const char *credentials; /* a file, or NULL for the environment */
    bool allow_http;
    uint64_t rate;         /* bytes a second; 0 for no limit */
    uint64_t object_bytes; /* 0 for the default */
    uint64_t timeout_ms;
    /* 0 for what was used before, unless that 0 was asked for. */
    uint64_t lock_ms, keep_ms;
    bool no_lock, no_pruning;
    /* From the uploading thread, when it has renewed the locks on its way. May be NULL. */
    void (*renewed)(void *context, int64_t until_ms);
    void *context;
};

struct bucket;

bool address_is_bucket(const char *address); /* takes NULL */

/*
 * Asks nothing yet. With a passphrase from `control`, forged snapshots are left out.
 */
int bucket_open(const char *address, const struct bucket_options *options,
                const struct control_options *control, struct bucket **bucket,
                struct problem *problem);
void bucket_close(struct bucket *bucket); /* takes NULL */

/*
 * As control_send. Besides a link's operations it has these, for a run that writes to it:
 *   bucket.recall {lock_ms, keep_ms, shortest_keep_ms, locked_until_ms}, as far as the source has
 *     them on record, and `hearsay` if that is on another machine
 *   bucket.renew {common}, a fingerprint -> those four, `pruned` and `lapsed_ms`; before all else
 *   bucket.tally -> {requests} so far
 */
int bucket_send(struct bucket *bucket, const struct control_request *request, json_t **result,
                struct problem *problem);

/* About how many requests it takes to move a snapshot that adds so many bytes. */
uint64_t bucket_requests_for(uint64_t bytes, uint64_t object_bytes, bool upload);

#endif
