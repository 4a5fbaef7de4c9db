/* SPDX-License-Identifier: BSD-3-Clause */
/* Adds up, from their roots alone, which packs a bucket's snapshots need, and for how long. */
#ifndef REDOUBT_ADMIN_REMOTE_S3_BUCKET_NEEDS_H
#define REDOUBT_ADMIN_REMOTE_S3_BUCKET_NEEDS_H

#include "admin/remote/s3/bucket_state.h"

/* A snapshot is *lasting* if its `renewed_ms` is at the horizon or beyond. */
struct pack_need {
    uint64_t pack;
    int64_t until_ms; /* the latest among the lasting snapshots that need it; 0 if none does */
    uint64_t bytes;   /* the most that one of those needs */
    uint64_t users;   /* bit n: needs.users[n] does, and the others need no more than these */
    bool keep_whole;
    bool for_common, listed;
};

struct bucket_needs {
    GHashTable *packs; /* of struct pack_need */
    GPtrArray *users;  /* of struct shelved */
    bool in_doubt;     /* some root could not be accounted for */
};

/* Every root must have been read, and have its `renewed_ms`. Clear `needs` whatever the result. */
int needs_gather(struct bucket *bucket, const struct shelved *common, struct bucket_needs *needs,
                 struct problem *problem);
void needs_clear(struct bucket_needs *needs);

#endif
