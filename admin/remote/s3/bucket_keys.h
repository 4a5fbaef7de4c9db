/* SPDX-License-Identifier: BSD-3-Clause */
/* The key slots, table and links in a bucket: those of each root, and the latest. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_BUCKET_KEYS_H
#define REDOUBT_ADMIN_REMOTE_S3_BUCKET_KEYS_H

#include "admin/remote/s3/bucket_state.h"

/* Too large for the stack. */
struct key_bundle {
    struct keyslots keyslots;
    struct key_links links;
};

int keys_of_root(struct bucket *bucket, const struct shelved *entry, struct key_bundle *keys,
                 struct problem *problem);
/* Of a version of the object `keys`. -EBADMSG if it holds none. */
int keys_of_version(struct bucket *bucket, const struct s3_version *version,
                    struct key_bundle *keys, struct problem *problem);

/* Adds the members of replica.list that hold keys. */
int keys_describe(struct bucket *bucket, json_t *listing, struct problem *problem);
int bucket_run_keyslots(struct bucket_call *call);
int bucket_run_key_links(struct bucket_call *call);

/* Reads a stream's header, and gives it with its keys as a root holds it. */
int header_take(const struct stream_source *source, struct stream_header *header,
                GByteArray **stored, struct problem *problem);
bool header_examine(const struct bucket_root *root, struct stream_header *header,
                    uint8_t keys_hash[HASH_BYTES]);
/* Writes `header` with the keys that the snapshot came with. */
int header_send(struct bucket_call *call, const struct shelved *entry,
                struct stream_header *header);

#endif
