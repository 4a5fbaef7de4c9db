/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * ext4, XFS and F2FS each have a reserve that no file can take, and that can be changed while they
 * are mounted. It exists only in memory, so it costs no write and leaves no trace in a snapshot.
 */
#include "admin/fileserver/attach/free_space.h"

#include "common/bytes.h"
#include "common/files.h"
#include "common/heap_text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define MAP_SHARE 32 /* of the room goes to the volume's map, or less */
#define NEARLY_FULL_BYTES ((uint64_t)2 << 30)
#define NEARLY_FULL_INTERVAL_MS 25
#define USUAL_INTERVAL_MS 250

/* From xfs_fs.h, which comes only with XFS's development files. */
struct xfs_reserve {
    uint64_t blocks, available;
};
#define XFS_SET_RESERVE _IOWR('X', 114, struct xfs_reserve)
#define XFS_GET_RESERVE _IOR('X', 115, struct xfs_reserve)

/* The `index`th number after `label` in the text of a file of the kernel's; 0 if it has none. */
static uint64_t number_in(char *text, const char *label, unsigned index)
{
    char *at = strstr(text, label);
    if (!at)
        return 0;
    at += strlen(label);
    while (index-- > 0)
        (void)strtoull(at, &at, 10);
    return strtoull(at, NULL, 10);
}

static uint64_t read_setting(const struct free_space *space, const char *directory,
                             const char *name, unsigned index)
{
    AUTO_FREE char *text = read_fact("/sys/%s/%s/%s", directory, basename(space->device), name);
    return number_in(text, "", index);
}

static uint64_t read_queue_setting(const struct free_space *space, const char *name)
{
    AUTO_FREE char *path = text_format("%squeue/%s", space->on_partition ? "../" : "", name);
    return read_setting(space, "class/block", path, 0);
}

static char *reserve_setting(const struct free_space *space)
{
    return space->filesystem->reserve == RESERVE_EXT4
               ? text_format("/sys/fs/ext4/%s/reserved_clusters", basename(space->device))
               : text_format("/sys/fs/f2fs/%s/reserved_blocks", basename(space->device));
}

static uint64_t read_reserve(const struct free_space *space)
{
    AUTO_FREE char *path = reserve_setting(space);
    AUTO_FREE char *text = read_fact("%s", path);
    return number_in(text, "", 0);
}

static int write_reserve(const struct free_space *space, uint64_t units)
{
    AUTO_FREE char *path = reserve_setting(space);
    AUTO_FREE char *text = text_format("%" PRIu64, units);
    return file_write(path, text, 0, NULL);
}

/* Held only for a moment, since it keeps the filesystem from being unmounted. */
static int open_root(const struct free_space *space)
{
    struct stat status;
    int root = open(space->mountpoint, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        return -errno;
    if (fstat(root, &status) == 0 && status.st_dev == space->device_number)
        return root;
    close(root);
    return -ENODEV;
}

static int hold(struct free_space *space, int root, uint64_t bytes)
{
    struct xfs_reserve reserve = {.blocks = space->own_units + bytes / space->unit_bytes};
    int error;
    if (space->filesystem->reserve == RESERVE_XFS)
        error = ioctl(root, XFS_SET_RESERVE, &reserve) ? -errno : 0;
    else
        error = write_reserve(space, reserve.blocks);
    if (!error)
        space->held_bytes = bytes - bytes % space->unit_bytes;
    return error;
}

static struct statvfs usage_of(int root)
{
    struct statvfs usage = {0};
    (void)fstatvfs(root, &usage);
    return usage;
}

/* ext4 counts in clusters, and says nowhere how large they are. */
static int measure_reserve(struct free_space *space, int root)
{
    const struct statvfs before = usage_of(root);
    struct xfs_reserve reserve = {0};
    if (space->filesystem->reserve != RESERVE_XFS)
        reserve.blocks = read_reserve(space);
    else if (ioctl(root, XFS_GET_RESERVE, &reserve))
        return -errno;
    space->own_units = reserve.blocks;
    space->unit_bytes = max_u64(before.f_frsize, 1);
    space->size = before.f_blocks * before.f_frsize;
    int error = hold(space, root, space->unit_bytes);
    if (!error && space->filesystem->reserve == RESERVE_EXT4)
        space->unit_bytes *= max_u64(excess(before.f_bavail, usage_of(root).f_bavail), 1);
    return error ? error : hold(space, root, 0);
}

int free_space_start(struct free_space *space, const struct filesystem *filesystem,
                     const char *mountpoint, const char *device, struct problem *problem)
{
    struct stat status = {0};
    (void)stat(device, &status);
    *space = (struct free_space){.filesystem = filesystem,
                                 .mountpoint = mountpoint,
                                 .device = device,
                                 .device_number = status.st_rdev};
    space->on_partition = read_setting(space, "class/block", "partition", 0) > 0;
    const int root = open_root(space);
    const int error = root < 0 ? root : measure_reserve(space, root);
    if (root >= 0)
        close(root);
    return error ? problem_set(problem, error, "cannot set the reserve of the filesystem on %s: %s",
                               device, error_text(error))
                 : 0;
}

static uint64_t memory_figure(const char *label)
{
    AUTO_FREE char *text = read_fact("/proc/meminfo");
    return number_in(text, label, 0) * 1024;
}

/*
 * No less than what saves have been promised, and the volume has not had yet. Data moves from the
 * first count to the second, so in this order none is missed. Only ext4 has a count of its own.
 */
static uint64_t unsent_bytes(const struct free_space *space, const struct statvfs *usage)
{
    const uint64_t used =
        excess((usage->f_blocks - usage->f_bfree) * usage->f_frsize,
               space->filesystem->reserve == RESERVE_EXT4 ? 0 : space->held_bytes);
    const uint64_t cached =
        strcmp(space->filesystem->name, "ext4") == 0
            ? read_setting(space, "fs/ext4", "delayed_allocation_blocks", 0) * usage->f_frsize
            : min_u64(memory_figure("\nDirty:"), used);
    const uint64_t queue_bytes = read_queue_setting(space, "nr_requests") *
                                 read_queue_setting(space, "max_sectors_kb") * 1024;
    const bool writing = read_setting(space, "class/block", "inflight", 1) > 0;
    const uint64_t queued = writing ? min_u64(memory_figure("\nWriteback:"), queue_bytes) : 0;
    return min_u64(cached + queued, used);
}

static uint64_t room_for_saves(const struct board *board)
{
    const uint64_t room = board->room_bytes;
    return room - room / MAP_SHARE;
}

/* Root may take a little more than others, which ends when they can take nothing. */
static void hold_everything(struct free_space *space, int root, const struct statvfs *usage)
{
    const bool counted_as_free = space->filesystem->reserve == RESERVE_EXT4;
    const uint64_t free_bytes = usage->f_bfree * usage->f_frsize;
    const uint64_t own_bytes = space->own_units * space->unit_bytes;
    (void)hold(space, root,
               counted_as_free ? excess(free_bytes, own_bytes) : space->held_bytes + free_bytes);
}

static void leave_free(struct free_space *space, int root, uint64_t bytes)
{
    struct statvfs usage = usage_of(root);
    /* The count stops at 0, and then hides how much too much is held. */
    if (usage.f_bavail == 0 && space->held_bytes > 0 && hold(space, root, 0) == 0)
        usage = usage_of(root);
    const uint64_t wanted = excess(space->held_bytes + usage.f_bavail * usage.f_frsize, bytes);
    if (wanted / space->unit_bytes != space->held_bytes / space->unit_bytes)
        (void)hold(space, root, wanted);
}

uint64_t free_space_adjust(struct free_space *space, const struct board *board)
{
    /* Free space and unsent data together are never more than the filesystem's size. */
    if (!space->held_bytes && room_for_saves(board) >= space->size)
        return USUAL_INTERVAL_MS;
    const int root = open_root(space);
    if (root < 0)
        return USUAL_INTERVAL_MS;
    const struct statvfs usage = usage_of(root);
    const uint64_t unsent = unsent_bytes(space, &usage);
    const uint64_t allowed = excess(room_for_saves(board), unsent);
    space->exhausted = allowed == 0;
    if (space->exhausted)
        hold_everything(space, root, &usage);
    else
        leave_free(space, root, allowed);
    close(root);
    return allowed < NEARLY_FULL_BYTES ? NEARLY_FULL_INTERVAL_MS : USUAL_INTERVAL_MS;
}
