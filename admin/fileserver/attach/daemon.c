/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/daemon.h"

#include "admin/cli/command.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define START_LIMIT_MS 120000
#define KILL_LIMIT_MS 10000
#define POLL_MS 5
#define FIELDS_BEFORE_START_TIME 20 /* in /proc/PID/stat, counted from the command's name */

/* "PID START-TIME", which no later process shares; empty once it has ended. */
static char *signature(pid_t pid)
{
    AUTO_FREE char *stat = read_fact("/proc/%d/stat", pid);
    const char *field = strrchr(stat, ')');
    if (!field || !strncmp(field, ") Z", 3))
        return text_copy("");
    for (int i = 0; field && i < FIELDS_BEFORE_START_TIME; i++)
        field = strchr(field + 1, ' ');
    return text_format("%d %llu", pid, field ? strtoull(field, NULL, 10) : 0);
}

static char *record_name(const char *name)
{
    return text_format("%s.process", name);
}

int daemon_record(const struct run_state *state, const char *name, pid_t pid,
                  struct problem *problem)
{
    AUTO_FREE char *record = record_name(name);
    AUTO_FREE char *running = signature(pid);
    return state_put(state, record, running, problem);
}

/* 0 unless it still runs. */
static pid_t find(const struct run_state *state, const char *name)
{
    AUTO_FREE char *record = record_name(name);
    AUTO_FREE char *recorded = state_get(state, record);
    pid_t pid = (pid_t)strtol(recorded, NULL, 10);
    if (pid <= 0)
        return 0;
    AUTO_FREE char *running = signature(pid);
    if (!strcmp(running, recorded))
        return pid;
    (void)waitpid(pid, NULL, WNOHANG); /* it may be our own child */
    return 0;
}

bool daemon_runs(const struct run_state *state, const char *name)
{
    return find(state, name) != 0;
}

bool daemon_has_ended(const struct run_state *state, const char *name)
{
    AUTO_FREE char *record = record_name(name);
    AUTO_FREE char *path = state_path(state, record);
    return access(path, F_OK) == 0 && !daemon_runs(state, name);
}

static bool stderr_is_journal(void)
{
    const char *journal = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!journal || fstat(STDERR_FILENO, &status))
        return false;
    AUTO_FREE char *ours =
        text_format("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return !strcmp(journal, ours);
}

/* A descriptor to close, or 0 if our stderr is the journal. */
static int open_log(const struct run_state *state)
{
    if (stderr_is_journal())
        return 0;
    AUTO_FREE char *path = state_path(state, "log");
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return fd < 0 ? CHILD_NULL : fd;
}

void daemon_leave_terminal(const struct run_state *state)
{
    int log = open_log(state), nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    (void)setsid();
    (void)dup2(nothing, STDIN_FILENO);
    (void)dup2(nothing, STDOUT_FILENO);
    if (log)
        (void)dup2(log > 0 ? log : nothing, STDERR_FILENO);
    (void)close_range(STDERR_FILENO + 1, ~0U, 0);
    if (chdir("/"))
        notice("cannot leave the working directory");
}

static int exists(void *path)
{
    return access(path, F_OK) == 0;
}

static int await_ready(const struct run_state *state, const struct daemon *daemon, pid_t pid,
                       struct problem *problem)
{
    AUTO_FREE char *late = text_format("%s took too long to start", daemon->argv[0]);
    const struct child_goal goal = {.reached = exists,
                                    .context = (void *)daemon->ready_file,
                                    .poll_ms = POLL_MS,
                                    .limit_ms = START_LIMIT_MS,
                                    .ended = "",
                                    .late = late};
    const int error = child_await(&pid, &goal, problem);
    if (error != -ECHILD)
        return error;
    AUTO_FREE char *log = state_get(state, "log");
    const size_t length = strlen(log);
    return problem_set(problem, error, "%s did not start%s%.*s", daemon->argv[0],
                       length ? ": " : "", length ? (int)length - 1 : 0, log);
}

int daemon_start(const struct run_state *state, const struct daemon *daemon,
                 struct problem *problem)
{
    int log = daemon->orphan_signal ? 0 : open_log(state);
    const struct child_options options = {.input = CHILD_NULL,
                                          .output = CHILD_NULL,
                                          .errors = log,
                                          .extra = daemon->extra,
                                          .environment = daemon->environment,
                                          .orphan_signal = daemon->orphan_signal,
                                          .own_session = true};
    pid_t pid;
    (void)unlink(daemon->ready_file);
    int error = child_start(daemon->argv, &options, &pid, problem);
    if (log > 0)
        close(log);
    if (error)
        return error;
    error = daemon_record(state, daemon->name, pid, problem);
    if (error) {
        (void)child_stop(pid, 0);
        return error;
    }
    return await_ready(state, daemon, pid, problem);
}

static bool ends_after(const struct run_state *state, const char *name, int signal,
                       uint64_t limit_ms)
{
    pid_t pid = find(state, name);
    if (!pid)
        return true;
    kill(pid, signal);
    for (uint64_t deadline = monotonic_ms() + limit_ms; monotonic_ms() < deadline;) {
        sleep_ms(POLL_MS);
        if (!find(state, name))
            return true;
    }
    return false;
}

void daemon_stop(const struct run_state *state, const char *name, int signal, uint64_t grace_ms)
{
    if (!ends_after(state, name, signal, grace_ms))
        (void)ends_after(state, name, SIGKILL, KILL_LIMIT_MS);
    AUTO_FREE char *record = record_name(name);
    state_forget(state, record);
}
