/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/daemon.h"

#include "admin/cli/command.h"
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
static struct path signature(pid_t pid)
{
    struct path stat = read_short_file(path_format("/proc/%d/stat", pid).text);
    const char *field = strrchr(stat.text, ')');
    if (!field || !strncmp(field, ") Z", 3))
        return (struct path){""};
    for (int i = 0; field && i < FIELDS_BEFORE_START_TIME; i++)
        field = strchr(field + 1, ' ');
    return path_format("%d %llu", pid, field ? strtoull(field, NULL, 10) : 0);
}

static struct path record_name(const char *name)
{
    return path_format("%s.process", name);
}

int daemon_record(const struct run_state *state, const char *name, pid_t pid,
                  struct problem *problem)
{
    return state_put(state, record_name(name).text, signature(pid).text, problem);
}

/* 0 unless it still runs. */
static pid_t find(const struct run_state *state, const char *name)
{
    struct path recorded = state_get(state, record_name(name).text);
    pid_t pid = (pid_t)strtol(recorded.text, NULL, 10);
    if (pid <= 0)
        return 0;
    if (!strcmp(signature(pid).text, recorded.text))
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
    return access(state_path(state, record_name(name).text).text, F_OK) == 0 &&
           !daemon_runs(state, name);
}

static bool stderr_is_journal(void)
{
    const char *journal = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!journal || fstat(STDERR_FILENO, &status))
        return false;
    return !strcmp(journal,
                   path_format("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino).text);
}

/* A descriptor to close, or 0 if our stderr is the journal. */
static int open_log(const struct run_state *state)
{
    if (stderr_is_journal())
        return 0;
    int fd = open(state_path(state, "log").text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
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

static int await_ready(const struct run_state *state, const struct daemon *daemon, pid_t pid,
                       struct problem *problem)
{
    uint64_t deadline = monotonic_ms() + START_LIMIT_MS;
    while (access(daemon->ready_file, F_OK)) {
        if (child_wait(pid, POLL_MS) != -ETIMEDOUT) {
            struct path log = state_get(state, "log");
            size_t length = strlen(log.text);
            return problem_set(problem, -ECHILD, "%s did not start%s%.*s", daemon->argv[0],
                               length ? ": " : "", length ? (int)length - 1 : 0, log.text);
        }
        if (monotonic_ms() > deadline)
            return problem_set(problem, -ETIMEDOUT, "%s took too long to start", daemon->argv[0]);
    }
    return 0;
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
    state_forget(state, record_name(name).text);
}
