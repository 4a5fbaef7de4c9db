/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/version_names.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/stat.h>

#define LOCAL_FORMAT "%Y-%m-%d %H.%M.%S"
#define LONGEST_SHIFT_S ((time_t)3 * 3600)

struct version_name version_gmt_name(time_t time)
{
    struct version_name name = {""};
    struct tm utc;
    if (gmtime_r(&time, &utc))
        (void)strftime(name.text, sizeof name.text, VERSION_GMT_FORMAT, &utc);
    return name;
}

static long utc_offset(time_t time)
{
    struct tm local;
    return localtime_r(&time, &local) ? local.tm_gmtoff : 0;
}

struct version_name version_local_name(time_t time)
{
    struct version_name name = {""};
    struct tm local;
    if (!localtime_r(&time, &local))
        return name;
    const long shift = utc_offset(time - LONGEST_SHIFT_S) - local.tm_gmtoff;
    if (shift > 0 && utc_offset(time - shift) != local.tm_gmtoff)
        (void)strftime(name.text, sizeof name.text, LOCAL_FORMAT " %z", &local);
    else
        (void)strftime(name.text, sizeof name.text, LOCAL_FORMAT, &local);
    return name;
}

GArray *version_times(const char *directory)
{
    GArray *times = g_array_new(false, false, sizeof(time_t));
    DIR *entries = opendir(directory);
    if (!entries)
        return times;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        struct tm utc = {0};
        struct statx status;
        if (strptime(entry->d_name, VERSION_GMT_FORMAT, &utc) &&
            statx(dirfd(entries), entry->d_name, 0, 0, &status) == 0 &&
            (status.stx_attributes & STATX_ATTR_MOUNT_ROOT)) {
            const time_t time = timegm(&utc);
            g_array_append_val(times, time);
        }
    }
    closedir(entries);
    return times;
}
