/* SPDX-License-Identifier: BSD-3-Clause */
/* Watches decoys with fanotify for writes, renames and deletion. Reads are never reported. */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_DECOY_WATCH_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_DECOY_WATCH_H

#include "admin/fileserver/guard/decoys.h"

#include <sys/types.h>

struct decoy_watch;

struct decoy_touch {
    const struct decoy *decoy;
    const char *deed; /* "overwrote", "renamed", "replaced" or "deleted" */
    pid_t pid;
};

/* `decoys` must outlive it. */
int decoy_watch_start(const struct decoys *decoys, struct decoy_watch **watch,
                      struct problem *problem);
void decoy_watch_free(struct decoy_watch *watch);

/* False if nothing touched a decoy in that time. See decoy_touch_is_real. */
bool decoy_watch_wait(struct decoy_watch *watch, int timeout_ms, struct decoy_touch *touch);

/* Setting a file's time counts as a write, so this looks at the decoy itself. */
bool decoy_touch_is_real(const struct decoy_watch *watch, const struct decoy_touch *touch);

#endif
