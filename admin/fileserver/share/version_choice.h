/* SPDX-License-Identifier: BSD-3-Clause */
/* Chooses which snapshots to offer as Previous Versions when there are too many to mount. */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_VERSION_CHOICE_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_VERSION_CHOICE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * `times` are seconds, ascending. Marks up to `limit` of them in `chosen`: in equal shares the
 * newest, and the first of each recent hour, day, week and month. Of equal times only the first
 * counts, since Windows names a version by its second.
 */
void version_choose(const int64_t *times, size_t count, size_t limit, bool *chosen);

#endif
