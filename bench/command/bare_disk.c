/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/bare_disk.h"

#include "common/child.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/loop.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define BUSY_LIMIT_MS 10000

/* Sectors of 4096 bytes allow direct I/O on every disk. The filesystem's blocks are no smaller. */
static int connect_loop(struct bare_disk *disk, struct problem *problem)
{
    if (child_run(WORDS("losetup", "--find", "--show", "--direct-io=on", "--sector-size=4096",
                        disk->image),
                  &(struct child_job){.output = &disk->device}, problem))
        return -EIO;
    disk->device[strcspn(disk->device, "\n")] = '\0';
    disk->fd = open(disk->device, O_RDONLY | O_CLOEXEC);
    struct loop_info64 info = {0};
    int error = disk->fd < 0 || ioctl(disk->fd, LOOP_GET_STATUS64, &info) ? -errno : 0;
    /* While we hold it open, this takes effect only at our end, even if we are killed. */
    if (child_run(WORDS("losetup", "--detach", disk->device), NULL, problem))
        return -EIO;
    if (error)
        return problem_set(problem, error, "cannot open %s: %s", disk->device, error_text(error));
    if (!(info.lo_flags & LO_FLAGS_DIRECT_IO))
        return problem_set(problem, -EOPNOTSUPP,
                           "the filesystem of %s has no direct I/O. Choose another --directory, or "
                           "--reference unencrypted",
                           disk->image);
    return 0;
}

int bare_disk_open(struct bare_disk *disk, const struct scratch *scratch, uint64_t size,
                   const struct filesystem *filesystem, struct problem *problem)
{
    *disk = (struct bare_disk){.image = text_format("%s/" BARE_DISK ".raw", scratch->data)};
    int error = scratch_make_sparse(disk->image, size, problem);
    if (!error)
        error = connect_loop(disk, problem);
    return error ? error : filesystem_make(filesystem, disk->device, problem);
}

void bare_disk_close(struct bare_disk *disk)
{
    if (disk->fd > 0)
        close(disk->fd);
    if (disk->image)
        (void)unlink(disk->image);
    disk->fd = 0;
    text_free(&disk->image);
    text_free(&disk->device);
}

int bare_disk_mount(const struct bare_disk *disk, const struct filesystem *filesystem,
                    const char *mountpoint, struct problem *problem)
{
    (void)mkdir(mountpoint, 0755);
    /* The device outlives each mount, and so would what it has cached. */
    (void)posix_fadvise(disk->fd, 0, 0, POSIX_FADV_DONTNEED);
    return filesystem_mount(filesystem, disk->device, mountpoint, false, NULL, problem);
}

/* Samba's process stays in the share for a moment after its client has left. */
int bare_disk_unmount(const char *mountpoint, struct problem *problem)
{
    const uint64_t deadline = monotonic_ms() + BUSY_LIMIT_MS;
    while (umount2(mountpoint, UMOUNT_NOFOLLOW)) {
        if (errno != EBUSY || monotonic_ms() > deadline)
            return problem_set(problem, -errno, "cannot unmount %s: %s", mountpoint,
                               error_text(-errno));
        sleep_ms(10);
    }
    return 0;
}
