/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/device.h"

#include "admin/fileserver/attach/nbd_resize.h"
#include "admin/fileserver/relay/relay_session.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/blkpg.h>
#include <linux/loop.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* A filesystem made elsewhere may have small blocks, and then mounts on no larger sectors. */
#define SECTOR_SIZE 512
#define SECTOR_SIZE_TEXT "512"
#define APPEAR_LIMIT_MS 10000
#define RELEASE_LIMIT_MS 2000
#define LOOP_ATTEMPTS 64
/*
 * The kernel should wait as long as the relay does, but with several connections it drops one after
 * a time limit. 40 days is near the most that it can count.
 */
#define NBD_TIMEOUT_S_TEXT "3456000"

static bool kernel_has_nbd(void)
{
    if (access("/sys/module/nbd", F_OK))
        (void)child_run(WORDS("modprobe", "--quiet", "nbd"), NULL, NULL);
    return access("/sys/module/nbd", F_OK) == 0;
}

static int open_device(const char *path, struct problem *problem)
{
    uint64_t deadline = monotonic_ms() + APPEAR_LIMIT_MS;
    int fd;
    while ((fd = open(path, O_RDWR | O_CLOEXEC)) < 0 && errno == ENOENT &&
           monotonic_ms() < deadline)
        sleep_ms(10);
    return fd >= 0 ? fd
                   : problem_set(problem, -errno, "cannot open %s: %s", path, error_text(-errno));
}

/* The kernel shows who connected an nbd device, which tells ours from a later one. */
static char *nbd_owner(const char *device)
{
    return read_fact("/sys/block/%s/pid", basename(device));
}

static int connect_nbd(const struct run_state *state, struct problem *problem)
{
    static const char connected[] = "Connected /dev/nbd";
    AUTO_FREE char *output = NULL;
    AUTO_FREE char *socket = bridge_socket(state);
    AUTO_FREE char *connections = text_format("%u", RELAY_REQUESTS);
    const uint64_t sectors = bridge_status(state).size / SECTOR_SIZE; /* the relay claims more */
    AUTO_FREE char *size = text_format("%ju", (uintmax_t)sectors * SECTOR_SIZE);
    int status = child_run(WORDS("nbd-client", "-unix", socket, "-block-size", SECTOR_SIZE_TEXT,
                                 "-name", "relay", "-connections", connections, "-timeout",
                                 NBD_TIMEOUT_S_TEXT, "-size", size),
                           &(struct child_job){.output = &output}, problem);
    if (status)
        return -EIO;
    const char *report = strstr(output, connected);
    if (!report)
        return problem_set(problem, -EIO, "nbd-client named no device: it needs netlink support");

    AUTO_FREE char *device =
        text_format("/dev/nbd%lu", strtoul(report + sizeof connected - 1, NULL, 10));
    AUTO_FREE char *owner = nbd_owner(device);
    int error = state_put(state, "nbd-device", device, problem);
    if (!error)
        error = state_put(state, "nbd-owner", owner, problem);
    if (!error)
        error = state_put(state, "device", device, problem);
    return error ? error : open_device(device, problem);
}

/* It frees itself when the last user leaves, even if that is us, killed. */
static int configure_loop(int control, int file, const struct disk_part *part, char **device,
                          struct problem *problem)
{
    const struct loop_config config = {
        .fd = (uint32_t)file,
        .block_size = SECTOR_SIZE,
        .info = {.lo_offset = part->offset,
                 .lo_sizelimit = part->length,
                 .lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO},
    };
    int error = -EBUSY;
    for (int attempt = 0; attempt < LOOP_ATTEMPTS && error == -EBUSY; attempt++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            return problem_set(problem, -errno, "no loop device is free: %s", error_text(-errno));
        text_set(device, "/dev/loop%d", number);
        int loop = open_device(*device, problem);
        if (loop < 0 || ioctl(loop, LOOP_CONFIGURE, &config) == 0)
            return loop;
        error = -errno;
        close(loop);
    }
    return problem_set(problem, error, "cannot set up %s: %s", *device, error_text(error));
}

int device_loop_over(int file, const struct disk_part *part, char **device, struct problem *problem)
{
    const int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0)
        return problem_set(problem, -errno, "this kernel offers no loop devices: %s",
                           error_text(-errno));
    const int loop = configure_loop(control, file, part, device, problem);
    close(control);
    return loop;
}

static int connect_loop(const struct run_state *state, const struct disk_part *part,
                        struct problem *problem)
{
    AUTO_FREE char *path = bridge_file(state);
    AUTO_FREE char *device = NULL;
    const int file = open(path, O_RDWR | O_DIRECT | O_CLOEXEC);
    if (file < 0)
        return problem_set(problem, -errno, "cannot open %s: %s", path, error_text(-errno));
    const int loop = device_loop_over(file, part, &device, problem);
    close(file);
    const int error = loop < 0 ? 0 : state_put(state, "device", device, problem);
    if (error)
        close(loop);
    return error ? error : loop;
}

int device_choose(enum device_driver driver, struct bridge_plan *plan, struct problem *problem)
{
    plan->as_socket = driver != DRIVER_FUSE && child_installed("nbd-client") && kernel_has_nbd();
    if (driver == DRIVER_NBD && !plan->as_socket)
        return problem_set(problem, -ENODEV,
                           "--driver nbd needs the kernel's nbd module and the package nbd-client");
    return 0;
}

int device_connect(const struct run_state *state, const struct bridge_plan *plan,
                   struct problem *problem)
{
    return plan->as_socket ? connect_nbd(state, problem)
                           : connect_loop(state, &(struct disk_part){0}, problem);
}

/* Empty under a loop device. */
static char *nbd_device(const struct run_state *state)
{
    return state_get(state, "nbd-device");
}

static int tell_of_partition(const char *disk, int operation, const struct disk_part *part)
{
    struct blkpg_partition partition = {
        .start = (int64_t)part->offset, .length = (int64_t)part->length, .pno = (int)part->number};
    struct blkpg_ioctl_arg request = {
        .op = operation, .datalen = sizeof partition, .data = &partition};
    const int fd = open(disk, O_RDONLY | O_CLOEXEC);
    const int error = fd < 0 || ioctl(fd, BLKPG, &request) ? -errno : 0;
    if (fd >= 0)
        close(fd);
    return error;
}

static uint64_t sectors_as_bytes(const char *device, const char *fact)
{
    AUTO_FREE char *sectors = read_fact("/sys/class/block/%s/%s", basename(device), fact);
    return strtoull(sectors, NULL, 10) * SECTOR_SIZE;
}

/* Not a loop device, which would keep discards from an nbd device. */
static int open_nbd_partition(const struct run_state *state, const char *disk,
                              const struct disk_part *part, struct problem *problem)
{
    AUTO_FREE char *device = text_format("%sp%u", disk, part->number);
    (void)tell_of_partition(disk, BLKPG_ADD_PARTITION, part); /* mostly the kernel knows it */
    const int fd = open_device(device, problem);
    if (fd < 0)
        return fd;
    const int error = sectors_as_bytes(device, "start") == part->offset &&
                              sectors_as_bytes(device, "size") == part->length
                          ? state_put(state, "device", device, problem)
                          : problem_set(problem, -EINVAL,
                                        "the kernel reads the partition table differently. Attach "
                                        "it with --driver fuse");
    if (error)
        close(fd);
    return error ? error : fd;
}

int device_narrow(const struct run_state *state, const struct disk_part *part,
                  struct problem *problem)
{
    AUTO_FREE char *disk = nbd_device(state);
    AUTO_FREE char *number = text_format("%u", part->number);
    const int error = state_put(state, "partition", number, problem);
    if (error)
        return error;
    return disk[0] ? open_nbd_partition(state, disk, part, problem)
                   : connect_loop(state, part, problem);
}

unsigned device_partition(const struct run_state *state)
{
    AUTO_FREE char *number = state_get(state, "partition");
    return strtoul(number, NULL, 10);
}

char *device_disk_path(const struct run_state *state)
{
    return state_has(state, "nbd-device") ? nbd_device(state) : bridge_file(state);
}

static int limit_loop(int loop, uint64_t length)
{
    struct loop_info64 info;
    if (ioctl(loop, LOOP_GET_STATUS64, &info))
        return -errno;
    info.lo_sizelimit = length;
    return ioctl(loop, LOOP_SET_STATUS64, &info) ? -errno : 0;
}

/* A `limit` of 0 keeps the one that it has. */
static int grow_loop(const struct run_state *state, uint64_t limit)
{
    AUTO_FREE char *file = bridge_file(state);
    AUTO_FREE char *device = device_path(state);
    if (access(file, F_OK)) /* which has the kernel ask for its size */
        return -errno;
    const int loop = open(device, O_RDONLY | O_CLOEXEC);
    if (loop < 0)
        return -errno;
    int error = limit ? limit_loop(loop, limit) : 0;
    if (!error && ioctl(loop, LOOP_SET_CAPACITY, 0))
        error = -errno;
    close(loop);
    return error;
}

static int explain_growth(int error, struct problem *problem)
{
    return error ? problem_set(problem, error,
                               "the kernel does not enlarge its device: %s. Detach and attach it",
                               error_text(error))
                 : 0;
}

int device_grow(const struct run_state *state, uint64_t size, struct problem *problem)
{
    AUTO_FREE char *disk = nbd_device(state);
    if (!disk[0])
        return explain_growth(grow_loop(state, 0), problem);
    const uint32_t index = strtoul(disk + strlen("/dev/nbd"), NULL, 10);
    return explain_growth(nbd_device_resize(index, size), problem);
}

int device_grow_partition(const struct run_state *state, const struct disk_part *part,
                          struct problem *problem)
{
    AUTO_FREE char *disk = nbd_device(state);
    return explain_growth(disk[0] ? tell_of_partition(disk, BLKPG_RESIZE_PARTITION, part)
                                  : grow_loop(state, part->length),
                          problem);
}

char *device_path(const struct run_state *state)
{
    return state_get(state, "device");
}

static bool stays_claimed(const char *device)
{
    for (uint64_t deadline = monotonic_ms() + RELEASE_LIMIT_MS; monotonic_ms() < deadline;
         sleep_ms(20)) {
        int fd = open(device, O_RDONLY | O_EXCL | O_CLOEXEC);
        if (fd >= 0)
            close(fd);
        if (fd >= 0 || errno != EBUSY)
            return false;
    }
    return true;
}

bool device_was_disconnected(const struct run_state *state)
{
    AUTO_FREE char *owner = state_get(state, "nbd-owner");
    if (!owner[0])
        return false;
    AUTO_FREE char *device = nbd_device(state);
    AUTO_FREE char *present = nbd_owner(device);
    return strcmp(owner, present) != 0;
}

int device_disconnect(const struct run_state *state, bool force, struct problem *problem)
{
    AUTO_FREE char *device = nbd_device(state);
    if (!state_has(state, "nbd-owner") || device_was_disconnected(state))
        return 0;
    if (!force && stays_claimed(device))
        return problem_set(problem, -EBUSY, "its device is still in use");
    if (child_run(WORDS("nbd-client", "-d", device), NULL, problem))
        return -EIO;
    state_forget(state, "nbd-owner");
    return 0;
}
