/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/monitor.h"

#include "admin/fileserver/attach/daemon.h"
#include "admin/fileserver/attach/device.h"
#include "admin/fileserver/attach/free_space.h"
#include "admin/fileserver/attach/losses.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define CHECK_INTERVAL_MS 1000
#define STOP_GRACE_MS 1000

struct monitor {
    const struct run_state *state;
    const struct board *board;
    struct free_space space;
    bool limits_space, told_exhausted;
    enum loss_cause logged, reported;
};

/* Once a second at most, since near the limit it comes and goes. */
static void log_exhaustion(struct monitor *monitor)
{
    if (monitor->space.exhausted == monitor->told_exhausted)
        return;
    monitor->told_exhausted = monitor->space.exhausted;
    if (monitor->told_exhausted)
        notice("%s: the volume is nearly full, so saves fail as \"disk full\". See `redoubt "
               "status` on the storage host",
               monitor->space.mountpoint);
    else
        notice("%s: the volume has room again", monitor->space.mountpoint);
}

static void watch_for_loss(struct monitor *monitor)
{
    const enum loss_cause loss = losses_report(monitor->state, &monitor->reported);
    if (loss != monitor->logged)
        notice("%s: writes may have been lost: %s. Detach it, attach it again, and check the files "
               "that were saved last",
               monitor->space.mountpoint, loss_cause_text(loss));
    monitor->logged = loss;
}

/* A detach ends it, or else the removal of the attachment's state. */
static void run(struct monitor *monitor)
{
    for (uint64_t next_check = 0; !interrupted();) {
        if (monotonic_ms() >= next_check) {
            if (!bridge_is_writable(monitor->state))
                return;
            log_exhaustion(monitor);
            watch_for_loss(monitor);
            next_check = monotonic_ms() + CHECK_INTERVAL_MS;
        }
        sleep_ms(monitor->limits_space ? free_space_adjust(&monitor->space, monitor->board)
                                       : CHECK_INTERVAL_MS);
    }
}

static void start_limiting(struct monitor *monitor, const struct filesystem *filesystem,
                           const char *mountpoint, const char *device)
{
    struct problem problem;
    if (free_space_start(&monitor->space, filesystem, mountpoint, device, &problem)) {
        notice("%s. When the volume is full, saves will wait instead of failing", problem.text);
        return;
    }
    monitor->limits_space = monitor->board->writer != 0; /* only a lease reports the room */
    if (monitor->limits_space)
        (void)free_space_adjust(&monitor->space, monitor->board);
}

int monitor_start(const struct run_state *state, const struct filesystem *filesystem,
                  const char *mountpoint, struct problem *problem)
{
    struct board *board = bridge_board(state, problem);
    if (!board)
        return -EIO;
    struct monitor monitor = {.state = state, .board = board};
    AUTO_FREE char *device = device_path(state);
    start_limiting(&monitor, filesystem, mountpoint, device);
    (void)fflush(NULL);
    const pid_t pid = fork();
    if (pid == 0) {
        daemon_leave_terminal(state);
        run(&monitor);
        _exit(EXIT_DONE);
    }
    const int error = pid < 0 ? problem_set(problem, -errno, "cannot fork: %s", error_text(-errno))
                              : daemon_record(state, "monitor", pid, problem);
    board_close(board);
    return error;
}

void monitor_stop(const struct run_state *state)
{
    daemon_stop(state, "monitor", SIGTERM, STOP_GRACE_MS);
}
