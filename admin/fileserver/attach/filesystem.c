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

#define BLKID_FOUND_NOTHING 2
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
    {"ext4", make_ext4, "discard,errors=remount-ro", "ro", RESERVE_EXT4},
    {"xfs", make_xfs, "discard", "ro,nouuid", RESERVE_XFS},
    {"f2fs", make_f2fs, "discard", "ro", RESERVE_F2FS},
    {"ext3", NULL, "errors=remount-ro", "ro", RESERVE_EXT4},
    {"ext2", NULL, "errors=remount-ro", "ro", RESERVE_EXT4},
};

const struct filesystem *filesystem_named(const char *name)
{
    for (size_t i = 0; i < sizeof filesystems / sizeof *filesystems; i++)
        if (!strcmp(filesystems[i].name, name))
            return &filesystems[i];
    return NULL;
}

static int probe_tag(const char *device, const char *tag, const char *format, char **found,
                     struct problem *problem)
{
    char *value = NULL;
    int status = child_run(WORDS("blkid", "-p", "-o", "value", "-s", tag, device),
                           &(struct child_job){.output = &value}, problem);
    if (!status && value[0]) {
        value[strcspn(value, "\n")] = '\0';
        text_set(found, format, value);
    }
    free(value);
    return status && status != BLKID_FOUND_NOTHING ? -EIO : 0;
}

int filesystem_probe(const char *device, char **found, struct problem *problem)
{
    *found = text_copy("");
    int error = probe_tag(device, "TYPE", "%s", found, problem);
    if (error || (*found)[0])
        return error;
    return probe_tag(device, "PTTYPE", "a %s partition table", found, problem);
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

int filesystem_mount(const struct filesystem *filesystem, const char *device,
                     const char *mountpoint, bool read_only, const char *extra_options,
                     struct problem *problem)
{
    /* Later options win: the admin's override ours, but cannot make a snapshot look writable. */
    AUTO_FREE char *options = text_format(
        "nosuid,nodev,%s,%s,%s", read_only ? "" : filesystem->options,
        extra_options ? extra_options : "", read_only ? filesystem->snapshot_options : "");
    if (strlen(options) > MOUNT_OPTIONS_MAX)
        return problem_set(problem, -E2BIG,
                           "the mount options are too long: %s. Give fewer with --options",
                           extra_options);
    if (read_only && !strcmp(filesystem->name, "f2fs"))
        replay_f2fs_log(device);
    return child_run(WORDS("mount", "-t", filesystem->name, "-o", options, device, mountpoint),
                     NULL, problem)
               ? -EIO
               : 0;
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
