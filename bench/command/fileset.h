/* SPDX-License-Identifier: BSD-3-Clause */
/* A directory of equally large zip archives, and copies of it. */
#ifndef REDOUBT_BENCH_COMMAND_FILESET_H
#define REDOUBT_BENCH_COMMAND_FILESET_H

#include "common/problem.h"
#include "crypto/hash.h"

#define FILE_SHAPES 4

/* One way to divide the data into files. */
struct file_shape {
    const char *name;
    uint64_t files, file_bytes;
};

struct file_shape file_shape_at(size_t index, uint64_t total_bytes);

struct fileset {
    struct file_shape shape;
    char *directory;
    uint8_t (*hashes)[HASH_BYTES];
};

/* All of these give -EINTR soon after an interrupt. */

/* Makes the directory and its files. Call fileset_remove even after a failure. */
int fileset_create(struct fileset *set, struct file_shape shape, const char *directory,
                   struct problem *problem);
void fileset_remove(struct fileset *set);

/* -EBADMSG unless each file in `directory` has the SHA-256 of its original. */
int fileset_verify(const struct fileset *set, const char *directory, struct problem *problem);

/* Brings the originals into the page cache, which may have lost them meanwhile. */
int fileset_load(const struct fileset *set, struct problem *problem);

int fileset_copy(const struct fileset *set, const char *from, const char *to,
                 struct problem *problem);

/* Returns once they are on the disk, or on that of the server. */
int fileset_sync(const struct fileset *set, const char *directory, struct problem *problem);

/* Drops synced files from this machine's page cache. */
int fileset_evict(const struct fileset *set, const char *directory, struct problem *problem);

#endif
