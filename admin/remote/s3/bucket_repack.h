/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts a copy of what is still needed of a pack in the original's stead. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_BUCKET_REPACK_H
#define REDOUBT_ADMIN_REMOTE_S3_BUCKET_REPACK_H

#include "admin/remote/s3/bucket_state.h"

struct repacking {
    const struct s3_version *original;
    struct s3_version *second; /* the next version of that key, if there is one; the caller's */
    const GPtrArray *users;    /* struct shelved; no other needs more of it than these together */
    uint64_t least_bytes;      /* that they need, by their shares */
    int64_t until_ms;          /* for the copy's lock; 0 for none */
};

static inline bool is_worth_repacking(uint64_t needed_bytes, uint64_t stored_bytes)
{
    const uint64_t least_gain = (uint64_t)16 << 10;
    return needed_bytes < stored_bytes / 2 && stored_bytes - needed_bytes >= least_gain;
}

/*
 * 0 once the second version is locked, and holds all that is needed. -EILSEQ if there was one that
 * does not. After any failure, the original must be renewed.
 */
int bucket_repack(struct bucket *bucket, const struct repacking *repacking,
                  struct problem *problem);

#endif
