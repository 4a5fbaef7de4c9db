/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/filesystem_size.h"

#include "common/bytes.h"
#include "common/child.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* From xfs_fs.h and ext4.h, which come only with their development files. */
struct xfs_geometry {
    uint32_t block_bytes, other[7];
    uint64_t data_blocks, rest[9];
};
#define XFS_GET_GEOMETRY _IOR('X', 100, struct xfs_geometry)
#define EXT4_RESIZE _IOW('f', 16, uint64_t)

#define EXT_SUPERBLOCK 1024
#define EXT_BLOCKS_LOW 0x04
#define EXT_INCOMPATIBLE 0x60
#define EXT_BLOCKS_HIGH 0x150
#define EXT_HAS_64_BITS 0x80

static bool is_xfs(const struct mounted_filesystem *mounted)
{
    return mounted->filesystem->reserve == RESERVE_XFS;
}

/* The device's cache holds the very superblock that the driver works on. */
static int count_ext_blocks(int device, uint64_t *blocks)
{
    uint8_t super[1024];
    if (pread(device, super, sizeof super, EXT_SUPERBLOCK) != sizeof super)
        return -EIO;
    *blocks = get_le32(super + EXT_BLOCKS_LOW);
    if (get_le32(super + EXT_INCOMPATIBLE) & EXT_HAS_64_BITS)
        *blocks |= (uint64_t)get_le32(super + EXT_BLOCKS_HIGH) << 32;
    return 0;
}

int filesystem_measure(const struct mounted_filesystem *mounted, uint64_t *bytes,
                       struct problem *problem)
{
    struct statvfs usage = {0};
    struct xfs_geometry geometry = {0};
    int error = fstatvfs(mounted->root_fd, &usage) ? -errno : 0;
    uint64_t blocks = usage.f_blocks; /* F2FS counts all */
    if (!error && is_xfs(mounted)) {
        error = ioctl(mounted->root_fd, XFS_GET_GEOMETRY, &geometry) ? -errno : 0;
        blocks = geometry.data_blocks;
    } else if (!error && mounted->filesystem->reserve == RESERVE_EXT4) {
        error = count_ext_blocks(mounted->device_fd, &blocks);
    }
    *bytes = blocks * usage.f_frsize;
    return error ? problem_set(problem, error, "cannot measure it: %s", error_text(error)) : 0;
}

int filesystem_check_growable(const struct mounted_filesystem *mounted, struct problem *problem)
{
    struct statvfs usage;
    uint64_t blocks;
    if (!child_installed(mounted->filesystem->grower))
        return problem_set(problem, -ENOENT, "that needs the program %s: install it",
                           mounted->filesystem->grower);
    if (fstatvfs(mounted->root_fd, &usage) == 0 && usage.f_flag & ST_RDONLY)
        return problem_set(problem, -EROFS, "it is mounted read-only");
    if (is_xfs(mounted))
        return 0;
    /* To the size that it has, which changes nothing. */
    int error = count_ext_blocks(mounted->device_fd, &blocks);
    if (!error && ioctl(mounted->root_fd, EXT4_RESIZE, &blocks))
        error = -errno;
    if (error == -EPERM)
        return problem_set(
            problem, error,
            "the kernel refuses. It needs the capability CAP_SYS_RESOURCE, which "
            "containers often lack, and a filesystem in which it has found no errors");
    return error ? problem_set(problem, error, "the kernel refuses: %s", error_text(error)) : 0;
}

static const char *operand_of(const struct mounted_filesystem *mounted)
{
    return is_xfs(mounted) ? mounted->mountpoint : mounted->device;
}

int filesystem_grow(const struct mounted_filesystem *mounted, struct problem *problem)
{
    return child_run(WORDS(mounted->filesystem->grower, operand_of(mounted)), NULL, problem) ? -EIO
                                                                                             : 0;
}

char *filesystem_grow_command(const struct mounted_filesystem *mounted)
{
    return text_format("%s %s", mounted->filesystem->grower, operand_of(mounted));
}
