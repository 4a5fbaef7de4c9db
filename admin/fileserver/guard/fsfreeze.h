/* SPDX-License-Identifier: BSD-3-Clause */
/* Freezes a filesystem, from a process of its own that thaws it whatever becomes of the caller. */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_FSFREEZE_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_FSFREEZE_H

#include "common/problem.h"

#include <stdint.h>
#include <sys/types.h>

struct fsfreeze {
    int filesystem;
    int line; /* to that process, which thaws when this closes or `limit_ms` have passed */
    pid_t thawer;
};

int fsfreeze_begin(struct fsfreeze *freeze, const char *directory, uint64_t limit_ms,
                   struct problem *problem);

/* -ETIMEDOUT if the filesystem did not stay frozen until now. */
int fsfreeze_end(struct fsfreeze *freeze, struct problem *problem);

#endif
