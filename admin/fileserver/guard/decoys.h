/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Files that nobody has a reason to change. An extended attribute that only root can see marks
 * them, so they are found again after a restart or a rollback, and real files are never touched.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_DECOYS_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_DECOYS_H

#include "common/problem.h"

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define DECOYS_MAX 64
#define DECOYS_DEFAULT 8

/* No descriptor stays open, so that the filesystem can still be unmounted. */
struct decoy {
    char folder[NAME_MAX + 1]; /* in the share's top directory; "." for that itself */
    char name[NAME_MAX + 1];
};

struct decoys {
    const char *directory;
    struct decoy list[DECOYS_MAX];
    size_t count;
};

/* Both look in decoys->directory. */
int decoys_find(struct decoys *decoys, struct problem *problem);
int decoys_plant(struct decoys *decoys, size_t wanted, struct problem *problem);

/* And their folders, if those hold nothing else. */
int decoys_remove(const struct decoys *decoys, struct problem *problem);

/* A descriptor, or a negative errno. It follows no link that a client may have made. */
int decoy_open_folder(const struct decoys *decoys, const struct decoy *decoy);

bool decoy_is_intact(const struct decoys *decoys, const struct decoy *decoy);

#endif
