/* SPDX-License-Identifier: BSD-3-Clause */
/* Watches decoys with fanotify for writes, renames and deletion. Reads are never reported. */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_DECOY_WATCH_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_DECOY_WATCH_H

#include "admin/fileserver/guard/decoys.h"

#include <sys/types.h>

struct tripwire;

struct trip {
    const struct decoy *decoy;
    const char *deed; /* "overwrote", "renamed", "replaced" or "deleted" */
    pid_t pid;
};

/* `decoys` must outlive it. */
int tripwire_set(const struct decoys *decoys, struct tripwire **tripwire, struct problem *problem);
void tripwire_free(struct tripwire *tripwire);

/* False if nothing touched a decoy in that time. See trip_is_real. */
bool tripwire_wait(struct tripwire *tripwire, int timeout_ms, struct trip *trip);

/* Setting a file's time counts as a write, so this looks at the decoy itself. */
bool trip_is_real(const struct tripwire *tripwire, const struct trip *trip);

#endif
