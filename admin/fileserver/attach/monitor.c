/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/monitor.h"

#include "admin/fileserver/attach/daemon.h"
#include "admin/fileserver/attach/device.h"
#include "admin/fileserver/attach/expansion.h"
#include "admin/fileserver/attach/free_space.h"
#include "admin/fileserver/attach/losses.h"
#include "common/bytes.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define CHECK_INTERVAL_MS 1000
#define GROWTH_PAUSE_MS_MIN 5000
#define GROWTH_PAUSE_MS_MAX 600000
#define STOP_GRACE_MS 1000

struct monitor {
    const struct run_state *state;
    const struct board *board;
    struct free_space space;
    bool limits_space, told_exhausted;
    enum loss_cause logged, reported;

    uint64_t tried_size; /* the last that the filesystem was to follow */
    uint64_t retry_ms;   /* when to try that again; 0 for never */
    uint64_t pause_ms;
    pid_t expander;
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

/* Growing takes some room, and would wait for it with the filesystem locked. */
static bool may_expand(const struct monitor *monitor)
{
    return !monitor->space.exhausted && !monitor->board->gave_up;
}

static bool expand(const struct monitor *monitor, bool tells_failure)
{
    struct problem problem;
    const int error = expand_attachment(monitor->state, monitor->space.filesystem,
                                        monitor->space.mountpoint, monitor->board, &problem);
    if (error && tells_failure)
        notice("%s. It stays in use at its old size", problem.text);
    return !error;
}

static void plan_retry(struct monitor *monitor, bool failed)
{
    const uint64_t longer = max_u64(2 * monitor->pause_ms, GROWTH_PAUSE_MS_MIN);
    monitor->pause_ms = failed ? min_u64(longer, GROWTH_PAUSE_MS_MAX) : 0;
    monitor->retry_ms = failed ? monotonic_ms() + monitor->pause_ms : 0;
}

/* In a process of its own, since the free space must be held back while it grows. */
static void watch_for_growth(struct monitor *monitor)
{
    if (monitor->expander > 0) {
        const int status = child_wait(monitor->expander, 0);
        if (status == -ETIMEDOUT)
            return;
        monitor->expander = 0;
        plan_retry(monitor, status != 0);
    }
    const uint64_t size = monitor->board->size;
    const bool is_news = size != monitor->tried_size;
    const bool is_due = monitor->retry_ms && monotonic_ms() >= monitor->retry_ms;
    if (!(is_news || is_due) || !may_expand(monitor))
        return;
    monitor->space.size = size;
    monitor->expander = fork();
    if (monitor->expander == 0)
        _exit(expand(monitor, is_news) ? EXIT_DONE : EXIT_FAILED);
    if (monitor->expander > 0)
        monitor->tried_size = size;
}

/* For a volume that grew while it was detached. */
static void catch_up(struct monitor *monitor)
{
    const uint64_t size = monitor->board->size;
    if (volume_has_grown(monitor->board)) {
        if (!may_expand(monitor))
            return;
        plan_retry(monitor, !expand(monitor, true));
        monitor->space.size = size;
        if (monitor->limits_space)
            (void)free_space_adjust(&monitor->space, monitor->board);
    }
    monitor->tried_size = size;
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
            watch_for_growth(monitor);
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
    catch_up(&monitor);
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
