/* SPDX-License-Identifier: BSD-3-Clause */
#include "io/file.h"

#include "io/ring.h"
#include "io/span.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define EARLY_WRITEBACK_BYTES ((size_t)256 << 10)
#define BYPASS_READ_BYTES ((size_t)64 << 10)
#define BYPASS_WRITE_BYTES ((size_t)256 << 10)
/* On average: the cache sorts and joins shorter runs. */
#define BYPASS_RUN_BYTES ((size_t)128 << 10)
#define ZERO_FILL_STEP ((size_t)1 << 20)
#define ZFS_MAGIC 0x2fc12fc1
#define BCACHEFS_MAGIC 0xca451a4e

struct file {
    struct io io;
    struct io_file_options options;
    int fd;
    int sync_fd;  /* see open_for_syncing; -1 if read-only */
    int claim_fd; /* keeps mounts and other exclusive users off a device; else -1 */

    /*
     * After a direct write the kernel drops the cached copy, but cannot if another write has made a
     * part of the same folio dirty meanwhile. So direct writes share the gate, and others do not.
     */
    int bypass_fd; /* with O_DIRECT; -1 if that is impossible, or `fd` has it */
    pthread_rwlock_t write_gate;

    pthread_mutex_t sync_lock;
    _Atomic uint64_t syncs_begun;
    int sync_error;

    pthread_mutex_t growth_lock;
    atomic_bool lacks_fallocate;
};

static struct file *file_of(struct io *io)
{
    return (struct file *)io;
}

/*
 * The ring wins where it has several requests in flight for one system call. It loses with a
 * single span, and with buffered writes, which ext4 hands one at a time to a kernel worker.
 * Writes that bypass a cache in use must not take it either: on a block device, only a plain call
 * drops what was read ahead meanwhile.
 */
static bool ring_wins(const struct file *file, const struct io_batch *batch,
                      enum io_direction direction)
{
    return file->options.engine == IO_ENGINE_URING && batch->count > 1 &&
           (direction == IO_READ || file->options.direct);
}

static int transfer(struct file *file, enum io_direction direction, bool bypass,
                    const struct io_run *runs, size_t count)
{
    const int fd = bypass ? file->bypass_fd : file->fd;
    int error = 0;
    for (size_t done = 0; done < count && !error;) {
        struct io_batch batch;
        done += io_batch_gather(&batch, runs + done, count - done);
        if (ring_wins(file, &batch, direction))
            error = io_ring_transfer(&batch, fd, direction, file->options.notice);
        if (!error)
            error = io_batch_finish(&batch, fd, direction);
    }
    return error;
}

static bool bypasses_cache(const struct file *file, enum io_direction direction,
                           const struct io_run *runs, size_t count)
{
    if (file->bypass_fd < 0 || !file->io.caches_above)
        return false;
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += runs[i].length;
    return direction == IO_READ ? bytes >= BYPASS_READ_BYTES
                                : bytes >= BYPASS_WRITE_BYTES && bytes / count >= BYPASS_RUN_BYTES;
}

static int file_read(struct io *io, const struct io_run *runs, size_t count)
{
    struct file *file = file_of(io);
    return transfer(file, IO_READ, bypasses_cache(file, IO_READ, runs, count), runs, count);
}

/*
 * The store syncs every few hundred MiB in any case, so the disk may as well work on long runs
 * while the next ones are sealed. This waits for nothing, and leaves any error for the next sync to
 * find.
 */
static void start_writeback(const struct file *file, const struct io_run *runs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (runs[i].length >= EARLY_WRITEBACK_BYTES)
            (void)sync_file_range(file->fd, (off_t)runs[i].offset, (off_t)runs[i].length,
                                  SYNC_FILE_RANGE_WRITE);
}

static int file_write(struct io *io, const struct io_run *runs, size_t count)
{
    struct file *file = file_of(io);
    if (file->options.read_only)
        return -EROFS;
    if (file->options.direct)
        return transfer(file, IO_WRITE, false, runs, count);

    const bool bypass = bypasses_cache(file, IO_WRITE, runs, count);
    (bypass ? pthread_rwlock_rdlock : pthread_rwlock_wrlock)(&file->write_gate);
    const int error = transfer(file, IO_WRITE, bypass, runs, count);
    pthread_rwlock_unlock(&file->write_gate);
    if (!error && !bypass)
        start_writeback(file, runs, count);
    return error;
}

/*
 * The kernel reports a failed writeback to one caller, once, and then counts the pages as clean.
 * So syncs take turns and the error is kept. A caller that had to wait is covered by any sync that
 * began after it arrived.
 */
static int file_sync(struct io *io)
{
    struct file *file = file_of(io);
    uint64_t begun_on_arrival = file->syncs_begun;

    pthread_mutex_lock(&file->sync_lock);
    if (!file->sync_error && file->syncs_begun == begun_on_arrival) {
        file->syncs_begun++;
        if (TEMP_FAILURE_RETRY(fdatasync(file->options.read_only ? file->fd : file->sync_fd)) < 0) {
            file->sync_error = io_lacks_room(-errno) ? -EIO : -errno;
            /* Else the next server would recover from cached pages that never reached the disk. */
            (void)posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
        }
    }
    int error = file->sync_error;
    pthread_mutex_unlock(&file->sync_lock);
    return error;
}

static int file_size(struct io *io, uint64_t *bytes)
{
    struct file *file = file_of(io);
    if (io->fixed_size)
        return ioctl(file->fd, BLKGETSIZE64, bytes) < 0 ? -errno : 0;

    struct stat status;
    if (fstat(file->fd, &status) < 0)
        return -errno;
    *bytes = (uint64_t)status.st_size;
    return 0;
}

/* Blocks that are kept for root do not count: they are there for the rest of the host. */
static uint64_t file_room(struct io *io)
{
    struct statvfs host;
    if (io->fixed_size || fstatvfs(file_of(io)->fd, &host) < 0 || host.f_blocks == 0)
        return UINT64_MAX;
    return (uint64_t)host.f_bavail * host.f_frsize;
}

static int write_zeros(struct io *io, uint64_t offset, uint64_t end)
{
    void *zeros = aligned_alloc(IO_ALIGNMENT, ZERO_FILL_STEP);
    if (!zeros)
        return -ENOMEM;
    memset(zeros, 0, ZERO_FILL_STEP);

    int error = 0;
    for (; offset < end && !error; offset += ZERO_FILL_STEP) {
        size_t length = end - offset < ZERO_FILL_STEP ? end - offset : ZERO_FILL_STEP;
        error = io_write(io, offset, zeros, length);
    }
    free(zeros);
    return error;
}

/*
 * Without fallocate, only writing claims space. Unlike posix_fallocate, this never writes inside
 * the file, where it could undo another thread's write.
 */
static int grow_by_writing(struct file *file, uint64_t offset, uint64_t end)
{
    uint64_t size = 0;
    pthread_mutex_lock(&file->growth_lock);
    int error = file_size(&file->io, &size);
    size = (size + IO_ALIGNMENT - 1) / IO_ALIGNMENT * IO_ALIGNMENT;
    if (!error && end > size)
        error = write_zeros(&file->io, offset > size ? offset : size, end);
    pthread_mutex_unlock(&file->growth_lock);
    return error;
}

static int check_device_room(struct io *io, uint64_t offset, uint64_t length)
{
    uint64_t size = 0;
    int error = file_size(io, &size);
    if (error)
        return error;
    return offset > size || length > size - offset ? -ENOSPC : 0;
}

static int file_allocate(struct io *io, uint64_t offset, uint64_t length)
{
    struct file *file = file_of(io);
    if (file->options.read_only)
        return -EROFS;
    if (length == 0)
        return 0;
    if (io->fixed_size)
        return check_device_room(io, offset, length);

    if (!file->lacks_fallocate) {
        if (TEMP_FAILURE_RETRY(fallocate(file->fd, 0, (off_t)offset, (off_t)length)) == 0)
            return 0;
        if (errno != EOPNOTSUPP && errno != ENOSYS)
            return -errno;
        file->lacks_fallocate = true;
    }
    return grow_by_writing(file, offset, offset + length);
}

static int file_punch(struct io *io, uint64_t offset, uint64_t length)
{
    struct file *file = file_of(io);
    if (file->options.read_only)
        return -EROFS;
    /* Without fallocate, a hole could not be claimed again. */
    if (length == 0 || file->lacks_fallocate)
        return 0;

    uint64_t range[2] = {offset, length};
    int result = io->fixed_size ? ioctl(file->fd, BLKDISCARD, range)
                                : fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                            (off_t)offset, (off_t)length);
    return result == 0 || errno == EOPNOTSUPP || errno == ENOSYS || errno == EINTR ? 0 : -errno;
}

static void file_close(struct io *io)
{
    struct file *file = file_of(io);
    /* The claim goes first, so that whoever gets the lock next finds the device free. */
    if (file->claim_fd >= 0)
        close(file->claim_fd);
    if (file->sync_fd >= 0)
        close(file->sync_fd);
    if (file->bypass_fd >= 0)
        close(file->bypass_fd);
    if (file->fd >= 0)
        close(file->fd);
    pthread_rwlock_destroy(&file->write_gate);
    pthread_mutex_destroy(&file->sync_lock);
    pthread_mutex_destroy(&file->growth_lock);
    free(file);
}

static const struct io_ops file_ops = {
    .read = file_read,
    .write = file_write,
    .sync = file_sync,
    .allocate = file_allocate,
    .punch = file_punch,
    .size = file_size,
    .room = file_room,
    .close = file_close,
};

/* O_NONBLOCK keeps a FIFO from hanging the open; set_mode clears it. */
static int open_path(struct file *file, const char *path, bool *created)
{
    int flags = (file->options.read_only ? O_RDONLY : O_RDWR) | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    file->fd = open(path, flags);
    if (file->fd < 0 && errno == ENOENT && file->options.create) {
        file->fd = open(path, flags | O_CREAT | O_EXCL, 0600);
        *created = file->fd >= 0;
        if (file->fd < 0 && errno == EEXIST)
            file->fd = open(path, flags);
    }
    if (file->fd < 0)
        return errno == EISDIR || errno == ENXIO ? -ENOTBLK : -errno;

    struct stat status;
    if (fstat(file->fd, &status) < 0)
        return -errno;
    file->io.fixed_size = S_ISBLK(status.st_mode);
    return S_ISREG(status.st_mode) || S_ISBLK(status.st_mode) ? 0 : -ENOTBLK;
}

/*
 * An open-file lock on the first byte alone, which leaves the other bytes for other uses. flock
 * would not: NFS widens it to the whole file, and udev takes it on a device after every change.
 */
static int take_lock(const struct file *file)
{
    struct flock lock = {.l_type = file->options.read_only ? F_RDLCK : F_WRLCK, .l_len = 1};
    if (fcntl(file->fd, F_OFD_SETLK, &lock) == 0)
        return 0;
    return errno == EACCES ? -EWOULDBLOCK : -errno;
}

/* After the lock, so that a device held by a server reads as locked and not as mounted. */
static int claim_device(struct file *file, const char *path)
{
    if (!file->io.fixed_size || file->options.read_only)
        return 0;
    file->claim_fd = open(path, O_RDONLY | O_EXCL | O_CLOEXEC);
    return file->claim_fd < 0 ? -errno : 0;
}

static bool allows_direct_pages(int fd)
{
#ifdef STATX_DIOALIGN
    struct statx status;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 &&
        (status.stx_mask & STATX_DIOALIGN))
        return status.stx_dio_offset_align != 0 && status.stx_dio_offset_align <= IO_ALIGNMENT &&
               status.stx_dio_mem_align <= IO_ALIGNMENT;
#endif
    (void)fd;
    return true;
}

static int set_mode(const struct file *file)
{
    int flags = file->options.direct ? O_DIRECT : 0;
    if (fcntl(file->fd, F_SETFL, flags) < 0)
        return errno == EINVAL ? -EOPNOTSUPP : -errno;
    if (file->options.direct && !allows_direct_pages(file->fd))
        return -EOPNOTSUPP;
    /* Else each read that follows a write dirties the inode. Only the file's owner may ask. */
    (void)fcntl(file->fd, F_SETFL, flags | O_NOATIME);
    return 0;
}

/*
 * Btrfs keeps what fallocate promises only for a file that it overwrites in place, and takes that
 * setting only while the file is empty.
 */
static bool btrfs_writes_in_place(struct file *file)
{
    int flags = 0;
    uint64_t bytes = 1;
    if (ioctl(file->fd, FS_IOC_GETFLAGS, &flags) < 0)
        return false;
    if (!file->options.read_only && file_size(&file->io, &bytes) == 0 && bytes == 0) {
        flags = (flags & ~FS_COMPR_FL & ~FS_NOCOMP_FL) | FS_NOCOW_FL;
        return ioctl(file->fd, FS_IOC_SETFLAGS, &flags) == 0;
    }
    return flags & FS_NOCOW_FL;
}

static void settle_overwriting(struct file *file)
{
    struct statfs host;
    if (file->io.fixed_size || fstatfs(file->fd, &host) < 0)
        return;
    const uint32_t type = (uint32_t)host.f_type;
    file->io.copies_on_write = type == ZFS_MAGIC || type == BCACHEFS_MAGIC ||
                               type == NILFS_SUPER_MAGIC ||
                               (type == BTRFS_SUPER_MAGIC && !btrfs_writes_in_place(file));
}

/* A new file outlives a power cut only once the directory that names it has been synced. */
static int sync_name(const struct file *file, const char *path)
{
    char *copy = strdup(path);
    if (!copy)
        return -ENOMEM;
    int directory = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(copy);
    if (directory < 0)
        return syncfs(file->fd) < 0 ? -errno : 0;
    int error = fsync(directory) < 0 && errno != EINVAL ? -errno : 0;
    close(directory);
    return error;
}

static int open_locked(struct file *file, const char *path)
{
    bool created = false;
    int error = open_path(file, path, &created);
    if (!error)
        error = take_lock(file);
    if (!error)
        error = claim_device(file, path);
    if (!error)
        error = set_mode(file);
    if (!error)
        settle_overwriting(file);
    if (!error && created)
        error = sync_name(file, path);
    /* If another process locked the new file first, it is theirs now. */
    if (error && error != -EWOULDBLOCK && created)
        (void)unlink(path);
    return error;
}

static int open_again(const struct file *file, int flags)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", file->fd);
    return open(path, flags | O_CLOEXEC);
}

/*
 * The kernel tells each open file once of a failed writeback, and NFS may do so in answer to a
 * later write, where it looks like a refusal of that write alone. A file of its own still tells the
 * sync.
 */
static int open_for_syncing(struct file *file)
{
    file->sync_fd = open_again(file, O_WRONLY);
    return file->sync_fd < 0 ? -errno : 0;
}

/* Where that fails, everything goes through the cache. */
static void open_for_bypassing(struct file *file)
{
    if (!file->options.direct && allows_direct_pages(file->fd))
        file->bypass_fd =
            open_again(file, O_RDWR | O_DIRECT | (fcntl(file->fd, F_GETFL) & O_NOATIME));
}

int io_file_open(const char *path, const struct io_file_options *options, struct io **io)
{
    struct file *file = malloc(sizeof *file);
    if (!file)
        return -ENOMEM;
    *file = (struct file){.io.ops = &file_ops,
                          .options = *options,
                          .fd = -1,
                          .sync_fd = -1,
                          .claim_fd = -1,
                          .bypass_fd = -1,
                          .write_gate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    pthread_mutex_init(&file->sync_lock, NULL);
    pthread_mutex_init(&file->growth_lock, NULL);

    int error = open_locked(file, path);
    if (!error && !options->read_only)
        error = open_for_syncing(file);
    if (error) {
        file_close(&file->io);
        return error;
    }
    if (!options->read_only)
        open_for_bypassing(file);
    if (options->engine == IO_ENGINE_URING)
        io_ring_probe(options->notice);
    *io = &file->io;
    return 0;
}
