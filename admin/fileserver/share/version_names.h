/* SPDX-License-Identifier: BSD-3-Clause */
/* What the mounted versions are called: by UTC for Samba, and by local time for people. */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_VERSION_NAMES_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_VERSION_NAMES_H

#include <glib.h>
#include <time.h>

#define VERSION_GMT_FORMAT "@GMT-%Y.%m.%d-%H.%M.%S"

struct version_name {
    char text[64];
};

struct version_name version_gmt_name(time_t time);

/* The hour that comes twice when clocks go back has the offset from UTC added the second time. */
struct version_name version_local_name(time_t time);

/* The time_t of each version that is mounted in that directory. */
GArray *version_times(const char *directory);

#endif
