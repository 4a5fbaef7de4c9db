/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/task.h"

#include "admin/cli/command.h"
#include "common/child.h"
#include "common/files.h"
#include "common/units.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define OWN_PREFIX "redoubt: " /* on the messages of our other commands */
#define QUOTED_MAX 400
#define GROUP_END_LIMIT_MS 10000

/* Its other processes would keep a filesystem busy. Until it is reaped, the id stays its own. */
static int end_group(pid_t leader)
{
    kill(-leader, SIGKILL);
    int status = child_wait(leader, CHILD_FOREVER);
    uint64_t deadline = monotonic_ms() + GROUP_END_LIMIT_MS;
    while (kill(-leader, 0) == 0 && monotonic_ms() < deadline)
        sleep_ms(10);
    return status;
}

/* Blocks rather than polls, since the caller may be timing it. */
static int await_workload(pid_t pid)
{
    siginfo_t ended = {0};
    while (!interrupted() && waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOWAIT) && errno == EINTR)
        ;
    if (ended.si_code == CLD_EXITED && ended.si_status == 0)
        return child_wait(pid, CHILD_FOREVER);
    return end_group(pid);
}

/* Not child_run, which polls, keeps the streams apart, and leaves other processes of the group. */
static int run(const char *const *argv, bool workload, struct task_output *output,
               struct problem *problem)
{
    int log = memfd_create("output", MFD_CLOEXEC);
    if (log < 0)
        return problem_set(problem, -errno, "cannot run %s: %s", argv[0], error_text(-errno));
    const struct child_options options = {.input = CHILD_NULL,
                                          .output = log,
                                          .errors = log,
                                          .orphan_signal = workload ? SIGKILL : 0,
                                          .own_session = true};
    pid_t pid;
    int error = child_start(argv, &options, &pid, problem);
    int status = error ? 0 : workload ? await_workload(pid) : child_wait(pid, CHILD_FOREVER);
    file_tail(log, output->text, sizeof output->text);
    close(log);
    if (!status)
        return error;
    if (workload && interrupted())
        return problem_set(problem, -EINTR, "interrupted");
    if (!strncmp(output->text, OWN_PREFIX, strlen(OWN_PREFIX)))
        return problem_set(problem, -EIO, "%s", output->text + strlen(OWN_PREFIX));
    size_t length = strlen(output->text);
    return problem_set(problem, -EIO, "%s failed with status %d: %s", basename(argv[0]), status,
                       output->text + (length > QUOTED_MAX ? length - QUOTED_MAX : 0));
}

int task_workload(const char *const *argv, struct task_output *output, struct problem *problem)
{
    return run(argv, true, output, problem);
}

int task_chore(const char *const *argv, struct problem *problem)
{
    struct task_output output;
    return run(argv, false, &output, problem);
}

int task_require(const char *program, const char *package, struct problem *problem)
{
    if (child_installed(program))
        return 0;
    return problem_set(problem, -ENOENT, "this needs the program %s: install the package %s",
                       program, package);
}
