/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses which snapshots to offer as Previous Versions when there are too many to mount. */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_VERSION_CHOICE_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_VERSION_CHOICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct version_candidate {
    int64_t time;       /* in seconds */
    bool is_on_line;    /* the present grew from it, and no rollback has left it behind */
    bool is_last_clean; /* before the latest alarm */
};

/*
 * `candidates` ascend in time. Marks up to `limit` of those on the line in `chosen`: first the last
 * clean one and the one that the latest rollback went back to; then in equal shares the newest, and
 * the first of each recent hour, day, week and month. Of equal times only one counts, since Windows
 * names a version by its second.
 */
void version_choose(const struct version_candidate *candidates, size_t count, size_t limit,
                    bool *chosen);

#endif
