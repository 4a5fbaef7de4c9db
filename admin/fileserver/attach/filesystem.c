/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/filesystem.h"

#include "common/child.h"
#include "common/heap_text.h"

#include <errno.h>
#include <limits.h>
#include <mntent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#define MOUNT_OPTIONS_MAX 4095 /* the kernel drops the rest without a word */

/*
 * Blocks match the volume's. ext4 would zero its tables in the background for hours, although a
 * blank volume already reads as zeros, and a zero request merely leaves holes. Samba keeps streams
 * in extended attributes, which without ea_inode must all fit in one block.
 */
static const char *const make_ext4[] = {
    "mkfs.ext4", "-q", "-b", "4096", "-O", "ea_inode", "-E", "nodiscard,assume_storage_prezeroed=1",
    NULL};
static const char *const make_xfs[] = {"mkfs.xfs", "-q", "-K", "-s", "size=4096", NULL};
static const char *const make_f2fs[] = {"mkfs.f2fs", "-q", "-t", "0", NULL};

/* btrfs is absent on purpose: it confuses a snapshot with its volume, whose UUID is the same. */
static const struct filesystem filesystems[] = {
    {"ext4", make_ext4, "discard,errors=remount-ro", "ro", RESERVE_EXT4, "resize2fs"},
    {"xfs", make_xfs, "discard", "ro,nouuid", RESERVE_XFS, "xfs_growfs"},
    {"f2fs", make_f2fs, "discard", "ro", RESERVE_F2FS, NULL},
    {"ext3", NULL, "errors=remount-ro", "ro", RESERVE_EXT4, "resize2fs"},
    {"ext2", NULL, "errors=remount-ro", "ro", RESERVE_EXT4, "resize2fs"},
    {"ntfs", NULL, NULL, "ro", RESERVE_NONE, NULL},
};

const struct filesystem *filesystem_named(const char *name)
{
    for (size_t i = 0; i < sizeof filesystems / sizeof *filesystems; i++)
        if (!strcmp(filesystems[i].name, name))
            return &filesystems[i];
    return NULL;
}

int filesystem_make(const struct filesystem *filesystem, const char *device,
                    struct problem *problem)
{
    struct words argv = {0};
    words_add_all(&argv, filesystem->mkfs);
    words_add(&argv, "%s", device);
    int status = child_run(argv.list, NULL, problem);
    words_free(&argv);
    return status ? -EIO : 0;
}

/*
 * Mounted read-only, the F2FS of Linux 6.12 gives up replaying its log and shows a snapshot without
 * the files synced since its last checkpoint. So it is first opened for writing, which only reaches
 * the overlay, at no mount point. What cannot be opened is left for `mount` to explain.
 */
static void replay_f2fs_log(const char *device)
{
    const int context = fsopen("f2fs", FSOPEN_CLOEXEC);
    if (context < 0)
        return;
    if (fsconfig(context, FSCONFIG_SET_STRING, "source", device, 0) == 0)
        (void)fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
    close(context);
}

/* ntfs-3g comes first, since it keeps what a client wrote out of the kernel. */
static const char *driver_of(const struct filesystem *filesystem)
{
    if (strcmp(filesystem->name, "ntfs") != 0)
        return filesystem->name;
    return child_installed("mount.ntfs-3g") ? "ntfs-3g" : "ntfs3";
}

/* Neither driver of NTFS knows Windows' accounts, so each would show every file to everyone. */
static const char *default_options(const struct filesystem *filesystem, bool read_only)
{
    if (!strcmp(filesystem->name, "ntfs"))
        return "umask=077";
    return read_only ? "" : filesystem->options;
}

int filesystem_mount(const struct filesystem *filesystem, const char *device,
                     const char *mountpoint, bool read_only, const char *extra_options,
                     struct problem *problem)
{
    /* Later options win: the admin's override ours, but cannot make a snapshot look writable. */
    AUTO_FREE char *options = text_format(
        "nosuid,nodev,%s,%s,%s", default_options(filesystem, read_only),
        extra_options ? extra_options : "", read_only ? filesystem->snapshot_options : "");
    if (strlen(options) > MOUNT_OPTIONS_MAX)
        return problem_set(problem, -E2BIG,
                           "the mount options are too long: %s. Give fewer with --options",
                           extra_options);
    if (read_only && !strcmp(filesystem->name, "f2fs"))
        replay_f2fs_log(device);
    const char *driver = driver_of(filesystem);
    struct problem cause;
    if (!child_run(WORDS("mount", "-t", driver, "-o", options, device, mountpoint), NULL, &cause))
        return 0;
    return problem_set(problem, -EIO, "%s%s", cause.text,
                       strcmp(driver, "ntfs3") ? "" : ". Install ntfs-3g, and try again");
}

char *mounted_at(const char *mountpoint)
{
    char *source = text_copy("");
    FILE *table = setmntent("/proc/self/mounts", "re");
    if (!table)
        return source;
    struct mntent entry;
    char line[8 * PATH_MAX];
    while (getmntent_r(table, &entry, line, sizeof line))
        if (!strcmp(entry.mnt_dir, mountpoint))
            text_set(&source, "%s", entry.mnt_fsname);
    endmntent(table);
    return source;
}
