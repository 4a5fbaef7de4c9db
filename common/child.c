/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Between fork and exec a threaded process may only make system calls, so the program's path and
 * environment are worked out beforehand. A pipe that closes on exec reports a failure to start.
 */
#include "common/child.h"

#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define PASSED_DESCRIPTORS 4

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static bool search(const char *directories, const char *program, char path[PATH_MAX])
{
    while (directories && *directories) {
        int length = (int)strcspn(directories, ":");
        if (length &&
            snprintf(path, PATH_MAX, "%.*s/%s", length, directories, program) < PATH_MAX &&
            is_program(path))
            return true;
        directories += length + (directories[length] == ':');
    }
    return false;
}

static bool find_program(const char *program, char path[PATH_MAX])
{
    if (strchr(program, '/'))
        return snprintf(path, PATH_MAX, "%s", program) < PATH_MAX && access(path, F_OK) == 0;
    const char *directories = getenv("PATH");
    return search(directories ? directories : "/usr/local/bin:/usr/bin:/bin", program, path) ||
           search("/usr/local/sbin:/usr/sbin:/sbin", program, path);
}

bool child_installed(const char *program)
{
    char path[PATH_MAX];
    return find_program(program, path);
}

static void merge_environment(struct words *merged, const char *const *additions)
{
    words_add_all(merged, additions);
    size_t added = merged->count;
    for (char **entry = environ; *entry; entry++) {
        size_t name_length = strcspn(*entry, "=") + 1;
        bool replaced = false;
        for (size_t i = 0; i < added; i++)
            replaced |= strncmp(merged->list[i], *entry, name_length) == 0;
        if (!replaced)
            words_add(merged, "%s", *entry);
    }
}

static bool arrange_descriptors(const struct child_options *options)
{
    int wanted[PASSED_DESCRIPTORS] = {options->input, options->output, options->errors,
                                      options->extra};
    /* Out of the way first, since one may sit where another is to go. */
    for (int i = 0; i < PASSED_DESCRIPTORS; i++) {
        if (!wanted[i])
            continue;
        int source = wanted[i] == CHILD_NULL ? open("/dev/null", O_RDWR | O_CLOEXEC) : wanted[i];
        wanted[i] = fcntl(source, F_DUPFD_CLOEXEC, PASSED_DESCRIPTORS);
        if (wanted[i] < 0)
            return false;
    }
    if (close_range(3, ~0U, CLOSE_RANGE_CLOEXEC) != 0) {
        for (int fd = 3; fd < 4096; fd++) /* before Linux 5.11 */
            fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
    for (int i = 0; i < PASSED_DESCRIPTORS; i++) {
        if (wanted[i] && dup2(wanted[i], i) < 0)
            return false;
    }
    return true;
}

static bool prepare_child(const struct child_options *options, pid_t parent)
{
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    if (options->own_session && setsid() < 0)
        return false;
    if (options->orphan_signal &&
        (prctl(PR_SET_PDEATHSIG, options->orphan_signal) != 0 || getppid() != parent))
        return false;
    sigset_t none;
    sigemptyset(&none);
    return arrange_descriptors(options) && sigprocmask(SIG_SETMASK, &none, NULL) == 0;
}

static int fork_and_exec(const char *path, const char *const *argv, const char *const *environment,
                         const struct child_options *options, pid_t *pid)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return -errno;
    /* Our handlers must not run in the child. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t parent = getpid();
    *pid = fork();
    if (*pid == 0) {
        if (prepare_child(options, parent))
            execve(path, (char *const *)argv, (char *const *)environment);
        int failure = errno;
        _exit(write(report[1], &failure, sizeof failure) < 0 ? 126 : 127);
    }
    int failure = *pid < 0 ? errno : 0;
    close(report[1]);
    if (!failure && read(report[0], &failure, sizeof failure) > 0)
        waitpid(*pid, NULL, 0);
    close(report[0]);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return -failure;
}

int child_start(const char *const *argv, const struct child_options *options, pid_t *pid,
                struct problem *problem)
{
    static const struct child_options defaults;
    if (!options)
        options = &defaults;
    char path[PATH_MAX];
    if (!find_program(argv[0], path))
        return problem_set(problem, -ENOENT, "the program %s is not installed, or not in PATH",
                           argv[0]);
    struct words environment = {0};
    merge_environment(&environment, options->environment);
    int error = fork_and_exec(path, argv, environment.list, options, pid);
    words_free(&environment);
    return error ? problem_set(problem, error, "cannot run %s: %s", path, error_text(error)) : 0;
}

int child_wait(pid_t pid, uint64_t timeout_ms)
{
    uint64_t start = monotonic_ms();
    for (;;) {
        int status;
        pid_t ended = waitpid(pid, &status, timeout_ms == CHILD_FOREVER ? 0 : WNOHANG);
        if (ended == pid)
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        if (ended < 0 && errno != EINTR)
            return -errno;
        uint64_t waited = monotonic_ms() - start;
        if (waited >= timeout_ms)
            return -ETIMEDOUT;
        sleep_ms(waited < 200 ? 1 + waited / 10 : 20);
    }
}

int child_stop(pid_t pid, uint64_t grace_ms)
{
    if (pid <= 0)
        return -ECHILD;
    kill(pid, SIGTERM);
    int status = child_wait(pid, grace_ms);
    if (status != -ETIMEDOUT)
        return status;
    kill(pid, SIGKILL);
    return child_wait(pid, CHILD_FOREVER);
}
