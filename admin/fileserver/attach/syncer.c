/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/syncer.h"

#include "admin/fileserver/attach/daemon.h"
#include "admin/fileserver/attach/device.h"
#include "admin/fileserver/attach/losses.h"
#include "common/bytes.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define INTERVAL_MS 1000
#define STOP_GRACE_MS 5000

/* Returns a descriptor whose closing ends the turn, or -1 once the state is gone. */
static int take_turn(const struct run_state *state)
{
    AUTO_FREE char *path = state_path(state, "syncing");
    const int lock = open(path, O_RDONLY | O_CLOEXEC);
    while (lock >= 0 && flock(lock, LOCK_EX) && errno == EINTR)
        ;
    return lock;
}

void syncer_await(const struct run_state *state)
{
    const int turn = take_turn(state);
    if (turn >= 0)
        close(turn);
}

static bool is_writable_on(int root, dev_t device)
{
    struct stat status;
    struct statvfs mount;
    return fstat(root, &status) == 0 && status.st_dev == device && fstatvfs(root, &mount) == 0 &&
           !(mount.f_flag & ST_RDONLY);
}

/* Through a copy of the mount that is attached nowhere, so that the real one is not kept busy. */
static int open_root(const char *mountpoint, dev_t device)
{
    const int original = open(mountpoint, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (original < 0)
        return -ENODEV;
    int copy = -ENODEV;
    if (is_writable_on(original, device) &&
        (copy = open_tree(original, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC)) < 0)
        copy = -errno;
    close(original);
    if (copy < 0)
        return copy;
    const int root = openat(copy, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const int error = -errno;
    close(copy);
    return root < 0 ? error : root;
}

static int sync_once(const struct run_state *state, const char *mountpoint, dev_t device)
{
    const int root = open_root(mountpoint, device);
    if (root < 0)
        return root == -ENODEV ? 0 : root;
    if (syncfs(root))
        losses_note_failed_sync(state);
    close(root);
    return 0;
}

/* Once the relay has given up, even the flush of an idle filesystem would count as a loss. */
static void run(const struct run_state *state, const char *mountpoint, dev_t device)
{
    bool told = false;
    for (uint64_t began = monotonic_ms();;) {
        sleep_ms(excess(began + INTERVAL_MS, monotonic_ms()));
        began = monotonic_ms();
        const int turn = take_turn(state);
        if (turn < 0 || interrupted() || bridge_status(state).gave_up)
            return;
        const int error = sync_once(state, mountpoint, device);
        close(turn);
        if (error && !told)
            notice("cannot sync %s: %s. Snapshots may lack the last half minute's saves",
                   mountpoint, error_text(error));
        told |= error != 0;
    }
}

int syncer_start(const struct run_state *state, const char *mountpoint, struct problem *problem)
{
    AUTO_FREE char *path = device_path(state);
    struct stat device;
    if (stat(path, &device))
        return problem_set(problem, -errno, "cannot use %s: %s", path, error_text(-errno));
    const int error = state_put(state, "syncing", "", problem);
    if (error)
        return error;
    (void)fflush(NULL);
    const pid_t pid = fork();
    if (pid == 0) {
        daemon_leave_terminal(state);
        run(state, mountpoint, device.st_rdev);
        _exit(EXIT_DONE);
    }
    return pid < 0 ? problem_set(problem, -errno, "cannot fork: %s", error_text(-errno))
                   : daemon_record(state, "syncer", pid, problem);
}

void syncer_stop(const struct run_state *state)
{
    daemon_stop(state, "syncer", SIGTERM, STOP_GRACE_MS);
}
