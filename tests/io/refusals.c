/* SPDX-License-Identifier: BSD-3-Clause */
/* A file as backing store, while a seccomp filter makes the kernel refuse one call or another. */
#include "tests/io/fixture.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *path;
static int refused_call, refused_with;
static atomic_int notices, notices_with_cause;
static _Alignas(PAGE) char pages[2][PAGE];

static void count_notice(const char *message)
{
    notices++;
    notices_with_cause += strstr(message, "io_uring") && strstr(message, strerror(refused_with));
}

static const struct io_file_options options = {.create = true, .notice = count_notice};

/* Filters bind one thread, so the others go on to see a kernel that works. */
static void *in_thread(void *(*body)(void *), struct io *io)
{
    pthread_t thread;
    void *result;
    tap_require(pthread_create(&thread, NULL, body, io) == 0);
    tap_require(pthread_join(thread, &result) == 0);
    return result;
}

static void *round_trip(void *io)
{
    return fixture_round_trip(io, 0, 2) ? io : NULL;
}

static int falls_back(void)
{
    tap_require(fixture_refuse(refused_call, refused_with));
    struct io *io = fixture_open(path, options);
    bool works = fixture_round_trip(io, 0, 1) && in_thread(round_trip, io);
    return works && notices == 1 && notices_with_cause == 1 && fixture_count_rings() == 0;
}

static void test_fallback(const char *name, int call, int error)
{
    refused_call = call;
    refused_with = error;
    tap_is(fixture_in_child(falls_back), true, "%s from %s: plain calls take over, logged once",
           strerrorname_np(error), name);
}

static int has_io_uring(void)
{
    return fixture_try_open(path, options) == 0 && fixture_count_rings() == 1;
}

static int batches_need_no_plain_calls(void)
{
    struct io_file_options direct = {.create = true, .direct = true};
    bool can_bypass = fixture_try_open(path, direct) == 0;
    struct io *io = fixture_open(path, can_bypass ? direct : options);
    struct io_run runs[] = {{0, PAGE, pages[0]}, {2 * PAGE, PAGE, pages[1]}};
    tap_require(io->ops->allocate(io, 0, 3 * PAGE) == 0);
    tap_require(fixture_refuse(SYS_preadv, EIO) && fixture_refuse(SYS_pwritev, EIO));
    return io->ops->read(io, runs, 2) == 0 && (!can_bypass || io->ops->write(io, runs, 2) == 0) &&
           io_read(io, 0, pages[0], PAGE) == -EIO;
}

static void *fail_to_sync(void *argument)
{
    struct io *io = argument;
    tap_require(fixture_refuse(SYS_fdatasync, EIO));
    return io->ops->sync(io) == -EIO ? io : NULL;
}

static int sync_error_sticks(void)
{
    struct io *io = fixture_open(path, options);
    return io->ops->sync(io) == 0 && in_thread(fail_to_sync, io) && io->ops->sync(io) == -EIO &&
           io->ops->sync(io) == -EIO;
}

static bool first_page_is_cached(void)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    void *page = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);
    unsigned char cached = 0;
    tap_require(page != MAP_FAILED && mincore(page, PAGE, &cached) == 0);
    munmap(page, PAGE);
    close(fd);
    return cached & 1;
}

static int failed_sync_drops_the_cache(void)
{
    struct io *io = fixture_open(path, options);
    return io_write(io, 0, pages[0], PAGE) == 0 && io->ops->sync(io) == 0 &&
           in_thread(fail_to_sync, io) && !first_page_is_cached();
}

static bool lives_in_memory(void)
{
    struct statfs filesystem;
    return statfs(path, &filesystem) == 0 && filesystem.f_type == TMPFS_MAGIC;
}

static int grows_without_fallocate(void)
{
    tap_require(unlink(path) == 0 && fixture_refuse(SYS_fallocate, EOPNOTSUPP));
    struct io *io = fixture_open(path, options);
    struct stat status;
    memset(pages[0], 'x', PAGE);
    return io_write(io, 0, pages[0], PAGE) == 0 && io->ops->allocate(io, 0, 600 * PAGE) == 0 &&
           io->ops->allocate(io, 0, 2 * PAGE) == 0 && io->ops->punch(io, PAGE, 599 * PAGE) == 0 &&
           io->ops->sync(io) == 0 && stat(path, &status) == 0 && status.st_size == 600 * PAGE &&
           status.st_blocks * 512 >= status.st_size && io_read(io, 0, pages[1], PAGE) == 0 &&
           memcmp(pages[0], pages[1], PAGE) == 0;
}

static int reports_a_full_filesystem(void)
{
    tap_require(fixture_refuse(SYS_fallocate, ENOSPC));
    struct io *io = fixture_open(path, options);
    return io->ops->allocate(io, 0, PAGE) == -ENOSPC;
}

static int creating_syncs_the_directory(void)
{
    tap_require(unlink(path) == 0 && fixture_refuse(SYS_fsync, EIO));
    return fixture_try_open(path, options) == -EIO && access(path, F_OK) < 0;
}

static int has_seccomp(void)
{
    return fixture_refuse(SYS_fsync, EIO);
}

int main(void)
{
    if (fixture_in_child(has_seccomp) != true) {
        tap_skip("refusals", "the kernel offers no seccomp filters");
        return tap_done();
    }
    path = tap_scratch("file");
    test_fallback("io_uring_setup", SYS_io_uring_setup, EPERM);
    test_fallback("io_uring_setup", SYS_io_uring_setup, ENOSYS);
    test_fallback("io_uring_setup", SYS_io_uring_setup, ENOMEM);
    if (fixture_in_child(has_io_uring) == true) {
        test_fallback("io_uring_enter", SYS_io_uring_enter, EPERM);
        tap_is(fixture_in_child(batches_need_no_plain_calls), true, "batches go through the ring");
    } else {
        tap_skip("batches go through the ring", "the kernel refuses io_uring");
    }
    tap_is(fixture_in_child(sync_error_sticks), true, "one failed sync fails every later one");
    if (lives_in_memory())
        tap_skip("and drops the cached pages", "tmpfs has nothing but its cache");
    else
        tap_is(fixture_in_child(failed_sync_drops_the_cache), true, "and drops the cached pages");
    tap_is(fixture_in_child(grows_without_fallocate), true, "a file grows without fallocate");
    tap_is(fixture_in_child(reports_a_full_filesystem), true, "a full filesystem is ENOSPC");
    tap_is(fixture_in_child(creating_syncs_the_directory), true,
           "creating syncs the directory, and leaves nothing if that fails");
    return tap_done();
}
