/* SPDX-License-Identifier: BSD-3-Clause */
/* Starts a server, and waits for it. */
#include "common/child.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

int child_start_server(const char *const *argv, const struct child_server *server, pid_t *pid,
                       struct problem *problem)
{
    *pid = 0;
    const int log = open(server->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        return problem_set(problem, -errno, "cannot create %s: %s", server->log,
                           error_text(-errno));
    const struct child_options options = {.input = CHILD_NULL,
                                          .output = server->logs_output ? log : CHILD_NULL,
                                          .errors = log,
                                          .environment = server->environment,
                                          .orphan_signal = SIGTERM,
                                          .own_session = true};
    const int error = child_start(argv, &options, pid, problem);
    close(log);
    if (error)
        *pid = 0;
    return error;
}

int child_await(pid_t *pid, const struct child_goal *goal, struct problem *problem)
{
    const uint64_t began = monotonic_ms();
    int result;
    while ((result = goal->reached(goal->context)) == 0) {
        if (goal->interrupted && goal->interrupted())
            return problem_set(problem, -EINTR, "interrupted");
        if (child_wait(*pid, goal->poll_ms) != -ETIMEDOUT) {
            *pid = 0;
            return problem_set(problem, -ECHILD, "%s", goal->ended);
        }
        if (monotonic_ms() - began > goal->limit_ms)
            return problem_set(problem, -ETIMEDOUT, "%s", goal->late);
    }
    return result < 0 ? result : 0;
}
