/* SPDX-License-Identifier: BSD-3-Clause */
/* What is asked of a bucket. Thread-safe. They fail as s3_perform does. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_S3_CALLS_H
#define REDOUBT_ADMIN_REMOTE_S3_S3_CALLS_H

#include "admin/remote/s3/s3_http.h"

/* Not locked if `until_ms` is 0. `stored` may be NULL. */
int s3_put(struct s3 *s3, const char *key, const struct iovec body[2], int64_t until_ms,
           struct s3_version **stored, struct problem *problem);

/* All of it; -EBADMSG if that is over `most` bytes. `locked_until_ms` may be NULL. */
int s3_get(struct s3 *s3, const struct s3_version *object, size_t most, GByteArray **contents,
           int64_t *locked_until_ms, struct problem *problem);

/* What lies past the object's end reads as zeros. */
int s3_get_range(struct s3 *s3, const struct s3_version *object, uint64_t offset, size_t length,
                 uint8_t *into, struct problem *problem);

int s3_get_lock(struct s3 *s3, const struct s3_version *object, int64_t *until_ms,
                struct problem *problem);

/* -EILSEQ unless the server keeps both in one class, and under one key if it encrypts them. */
int s3_compare_storage(struct s3 *s3, const struct s3_version *a, const struct s3_version *b,
                       struct problem *problem);

/* Succeeds too if it is locked for longer. */
int s3_lock(struct s3 *s3, const struct s3_version *object, int64_t until_ms,
            struct problem *problem);

/* Succeeds too if it is gone. */
int s3_delete(struct s3 *s3, const struct s3_version *object, struct problem *problem);

/* Of a flood of versions, a listing gives the oldest and the very newest. */
#define S3_VERSIONS_MAX 64U

struct s3_lister {
    /* The versions of one key, oldest first. Borrowed. An error ends the listing. */
    int (*object)(void *context, GPtrArray *versions);
    void (*marker)(void *context, const struct s3_version *marker); /* may be NULL */
    void *context;
};

/* Keys, here as everywhere, are below the account's prefix. */
int s3_list(struct s3 *s3, const char *prefix, const struct s3_lister *lister,
            struct problem *problem);

/* Those of one key, oldest first. -ENOENT if there are none. */
int s3_versions(struct s3 *s3, const char *key, GPtrArray **versions, struct problem *problem);

#endif
