/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/mount_point.h"

#include "common/files.h"
#include "common/heap_text.h"
#include "common/hex.h"
#include "crypto/hash.h"
#include "volume/backing.h"

#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define TOKEN_BYTES 8

static char *parent_of(const char *path)
{
    AUTO_FREE char *copy = text_copy(path);
    return text_copy(dirname(copy));
}

static char *real_folder_of(const char *path)
{
    struct stat status;
    if (backing_image(path) || (stat(path, &status) == 0 && !S_ISREG(status.st_mode)))
        return NULL;
    AUTO_FREE char *file = realpath(path, NULL);
    AUTO_FREE char *folder = parent_of(file ? file : path);
    return realpath(folder, NULL);
}

char *mount_point_of(const char *path)
{
    char *point = real_folder_of(path);
    while (point && strcmp(point, "/") != 0) {
        AUTO_FREE char *parent = parent_of(point);
        struct stat here, above;
        if (stat(point, &here) != 0 || stat(parent, &above) != 0 || here.st_dev != above.st_dev)
            break;
        text_set(&point, "%s", parent);
    }
    return point;
}

bool path_is_below(const char *inner, const char *outer)
{
    const size_t length = strcmp(outer, "/") == 0 ? 0 : strlen(outer);
    return strncmp(inner, outer, length) == 0 && inner[length] == '/' && inner[length + 1];
}

char *mount_point_left_bare(const char *path)
{
    AUTO_FREE char *folder = real_folder_of(path);
    AUTO_FREE char *mounted = mount_point_of(path);
    FILE *table = folder && mounted ? setmntent(_PATH_MNTTAB, "re") : NULL;
    if (!table)
        return NULL;
    char line[2 * PATH_MAX], *bare = NULL;
    struct mntent entry;
    while (!bare && getmntent_r(table, &entry, line, sizeof line)) {
        if (entry.mnt_dir[0] != '/' || hasmntopt(&entry, "bind") || hasmntopt(&entry, "rbind"))
            continue;
        /* By its text, since looking at other mount points could start or wait for their disks. */
        AUTO_FREE char *point = text_copy(entry.mnt_dir);
        for (char *end = strchr(point, '\0'); --end > point && *end == '/';)
            *end = '\0';
        if (path_is_below(point, mounted) &&
            (strcmp(folder, point) == 0 || path_is_below(folder, point)))
            bare = text_copy(point);
    }
    endmntent(table);
    return bare;
}

json_t *filesystem_token(const char *path)
{
    AUTO_FREE char *folder = real_folder_of(path);
    AUTO_FREE char *boot = NULL;
    struct stat status;
    struct statfs filesystem;
    if (!folder || stat(folder, &status) != 0 || statfs(folder, &filesystem) != 0 ||
        file_read("/proc/sys/kernel/random/boot_id", &boot, NULL) != 0)
        return NULL;
    /* Each subvolume of btrfs is a device of its own, but they share the first half of their id. */
    unsigned half;
    memcpy(&half, &filesystem.f_fsid, sizeof half);
    AUTO_FREE char *text = (unsigned)filesystem.f_type == BTRFS_SUPER_MAGIC
                               ? text_format("%s btrfs %x", boot, half)
                               : text_format("%s %llx", boot, (unsigned long long)status.st_dev);
    uint8_t hash[HASH_BYTES];
    hash_labelled("redoubt filesystem", text, strlen(text), hash);
    return hex_string(hash, TOKEN_BYTES);
}
