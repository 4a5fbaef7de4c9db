/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What lies behind a filesystem may be someone's data, and growing cannot be undone. So one grows
 * only if it filled the disk at a former size, or fills the disk's only partition. Each layer grows
 * before the one above it, so that a crash between two steps merely leaves space unused.
 */
#include "admin/fileserver/attach/expansion.h"

#include "admin/fileserver/attach/device.h"
#include "admin/fileserver/attach/filesystem_size.h"
#include "common/bytes.h"
#include "common/child.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define STEP_BYTES 65536
#define ALIGNMENT_BYTES ((uint64_t)2 << 20) /* what partitioning leaves at a disk's end */
#define TAIL_BYTES ((uint64_t)16 << 20)     /* the most that mkfs leaves, as too small to use */
#define TABLE_PAGES_BYTES 20480             /* sfdisk rewrites whole pages of a device */

struct expansion {
    const struct run_state *state;
    struct mounted_filesystem mounted;
    uint64_t disk_bytes, filesystem_bytes;
    uint64_t former_sizes[FORMER_SIZES];
};

bool volume_has_grown(const struct board *board)
{
    return board->former_sizes[1] ||
           (board->former_sizes[0] && board->former_sizes[0] < board->size);
}

/* Whether the filesystem reaches that far on its device, but for a blank remainder. */
static bool fills(const struct expansion *job, uint64_t end)
{
    uint8_t step[STEP_BYTES];
    if (end < job->filesystem_bytes || end - job->filesystem_bytes > TAIL_BYTES)
        return false;
    for (uint64_t at = job->filesystem_bytes; at + sizeof step <= end; at += sizeof step)
        if (pread(job->mounted.device_fd, step, sizeof step, (off_t)at) != sizeof step ||
            !all_zero(step, sizeof step))
            return false;
    return true;
}

static int leave_alone(const struct expansion *job, uint64_t end, const char *reason)
{
    const uint64_t unused = excess(job->disk_bytes, end);
    if (unused > TAIL_BYTES + ALIGNMENT_BYTES)
        notice("%s: the volume has grown to %s, and its last %s stay unused: %s",
               job->mounted.mountpoint, format_size(job->disk_bytes).text, format_size(unused).text,
               reason);
    return 0;
}

static int grow_filesystem(const struct expansion *job, struct problem *problem)
{
    uint64_t bytes;
    int error = filesystem_grow(&job->mounted, problem);
    if (!error)
        error = filesystem_measure(&job->mounted, &bytes, problem);
    if (!error && bytes > job->filesystem_bytes)
        notice("%s has grown from %s to %s", job->mounted.mountpoint,
               format_size(job->filesystem_bytes).text, format_size(bytes).text);
    return error;
}

static int expand_on_disk(const struct expansion *job, struct problem *problem)
{
    bool filled = false;
    if (excess(job->disk_bytes, job->filesystem_bytes) < ALIGNMENT_BYTES)
        return 0;
    for (size_t i = 0; i < FORMER_SIZES && !filled; i++)
        filled = job->former_sizes[i] < job->disk_bytes && fills(job, job->former_sizes[i]);
    if (!filled) {
        AUTO_FREE char *command = filesystem_grow_command(&job->mounted);
        AUTO_FREE char *reason = text_format(
            "the filesystem did not fill it before. If nothing lies behind it, run `%s`", command);
        return leave_alone(job, job->filesystem_bytes, reason);
    }
    const int error = filesystem_check_growable(&job->mounted, problem);
    return error ? error : grow_filesystem(job, problem);
}

static int read_layout(const char *path, struct disk_layout *layout, struct problem *problem)
{
    const int disk = open(path, O_RDONLY | O_CLOEXEC);
    if (disk < 0)
        return problem_set(problem, -errno, "cannot open %s: %s", path, error_text(-errno));
    const int error = disk_layout_read(disk, layout, problem);
    close(disk);
    return error;
}

/* sfdisk also moves the spare copy of a GPT to the new end, and flushes. */
static int grow_partition(const struct expansion *job, const char *disk, struct disk_part old,
                          struct problem *problem)
{
    AUTO_FREE char *number = text_format("%u", old.number);
    struct disk_layout layout = {0};
    if (child_run(WORDS("sfdisk", "--quiet", "--no-reread", "--no-tell-kernel", "--wipe=never",
                        "--wipe-partitions=never", "-N", number, disk),
                  &(struct child_job){.input = ",+\n"}, problem))
        return -EIO;
    const int error = read_layout(disk, &layout, problem);
    if (error)
        return error;
    const struct disk_part *part = &layout.parts[0];
    if (layout.count != 1 || part->offset != old.offset || part->length < old.length)
        return problem_set(problem, -EIO, "sfdisk did not extend the partition");
    return device_grow_partition(job->state, part, problem);
}

static const char *obstacle_in(const struct disk_layout *layout)
{
    const struct disk_part *part = &layout->parts[0];
    if (layout->count != 1 || layout->has_extended || part->offset + part->length != layout->end)
        return "the disk has several partitions. Change them with a partition editor";
    if (part->offset < TABLE_PAGES_BYTES)
        return "the partition is too close to its table to be extended while it is mounted";
    return NULL;
}

static int expand_in_partition(const struct expansion *job, struct problem *problem)
{
    AUTO_FREE char *disk = device_disk_path(job->state);
    struct disk_layout layout = {0};
    int error = read_layout(disk, &layout, problem);
    if (error)
        return error;
    const struct disk_part *part = &layout.parts[0];
    if (obstacle_in(&layout))
        return leave_alone(job, layout.end, obstacle_in(&layout));
    if (!fills(job, part->length)) {
        AUTO_FREE char *command = filesystem_grow_command(&job->mounted);
        AUTO_FREE char *reason =
            text_format("the filesystem does not fill its partition. If nothing "
                        "lies behind it, run `%s`, and it follows from then on",
                        command);
        return leave_alone(job, part->offset + job->filesystem_bytes, reason);
    }
    if (excess(job->disk_bytes, layout.end) < ALIGNMENT_BYTES)
        return 0;
    error = filesystem_check_growable(&job->mounted, problem);
    if (!error && !child_installed("sfdisk"))
        error = problem_set(problem, -ENOENT, "its partition needs sfdisk: install fdisk");
    if (!error)
        error = grow_partition(job, disk, *part, problem);
    return error ? error : grow_filesystem(job, problem);
}

static int expand(struct expansion *job, struct problem *problem)
{
    struct stat root, device;
    if (fstat(job->mounted.root_fd, &root) || fstat(job->mounted.device_fd, &device) ||
        root.st_dev != device.st_rdev)
        return problem_set(problem, -ENODEV, "it is not mounted there, or has failed");
    int error = device_grow(job->state, job->disk_bytes, problem);
    if (!error)
        error = filesystem_measure(&job->mounted, &job->filesystem_bytes, problem);
    if (error)
        return error;
    if (!job->mounted.filesystem->grower)
        return leave_alone(job, job->filesystem_bytes, "F2FS cannot grow while it is mounted");
    return device_partition(job->state) ? expand_in_partition(job, problem)
                                        : expand_on_disk(job, problem);
}

int expand_attachment(const struct run_state *state, const struct filesystem *filesystem,
                      const char *mountpoint, const struct board *board, struct problem *problem)
{
    AUTO_FREE char *device = device_path(state);
    struct expansion job = {
        .state = state,
        .mounted = {.filesystem = filesystem,
                    .mountpoint = mountpoint,
                    .device = device,
                    .root_fd = open(mountpoint, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                    .device_fd = open(device, O_RDONLY | O_CLOEXEC)},
        .disk_bytes = board->size};
    for (size_t i = 0; i < FORMER_SIZES; i++)
        job.former_sizes[i] = board->former_sizes[i];
    struct problem cause;
    const int error = expand(&job, &cause);
    if (job.mounted.root_fd >= 0)
        close(job.mounted.root_fd);
    if (job.mounted.device_fd >= 0)
        close(job.mounted.device_fd);
    return error ? problem_set(problem, error,
                               "%s: the volume has grown to %s, but the filesystem has not: %s",
                               mountpoint, format_size(job.disk_bytes).text, cause.text)
                 : 0;
}
