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
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_MAX ((size_t)16 << 20)
#define ERRORS_MAX ((size_t)500)
#define PASSED_DESCRIPTORS 4

void words_add(struct words *words, const char *format, ...)
{
    char *word = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&word, format, arguments);
    va_end(arguments);
    const char **list = reallocarray(words->list, words->count + 2, sizeof *list);
    if (length < 0 || !list)
        abort();
    list[words->count++] = word;
    list[words->count] = NULL;
    words->list = list;
}

void words_add_all(struct words *words, const char *const *list)
{
    for (; list && *list; list++)
        words_add(words, "%s", *list);
}

void words_free(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free((char *)words->list[i]);
    free(words->list);
    *words = (struct words){0};
}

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

/* A pipe from the child. What does not fit is read and dropped, so the child never stalls. */
struct capture {
    int ends[2];
    char *text;
    size_t length, limit;
};

static bool capture_open(struct capture *capture, size_t limit)
{
    *capture = (struct capture){.ends = {-1, -1}, .text = calloc(1, 1), .limit = limit};
    return capture->text && pipe2(capture->ends, O_CLOEXEC) == 0;
}

static void close_end(struct capture *capture, int end)
{
    if (capture->ends[end] >= 0)
        close(capture->ends[end]);
    capture->ends[end] = -1;
}

static void capture_more(struct capture *capture)
{
    char chunk[16384];
    ssize_t got = TEMP_FAILURE_RETRY(read(capture->ends[0], chunk, sizeof chunk));
    if (got <= 0) {
        close_end(capture, 0);
        return;
    }
    size_t room = capture->limit - capture->length;
    size_t kept = (size_t)got < room ? (size_t)got : room;
    char *text = realloc(capture->text, capture->length + kept + 1);
    if (!text)
        return;
    memcpy(text + capture->length, chunk, kept);
    capture->length += kept;
    text[capture->length] = '\0';
    capture->text = text;
}

/* Reads both pipes until the child ends, which a daemon that it leaves behind must not delay. */
static int collect(pid_t pid, struct capture captures[2], uint64_t timeout_ms)
{
    uint64_t start = monotonic_ms();
    int status = -ETIMEDOUT;
    for (;;) {
        struct pollfd pipes[2] = {{captures[0].ends[0], POLLIN, 0},
                                  {captures[1].ends[0], POLLIN, 0}};
        bool open = pipes[0].fd >= 0 || pipes[1].fd >= 0, running = status == -ETIMEDOUT;
        int ready = poll(pipes, 2, open && running ? 50 : 0);
        for (int i = 0; i < 2 && ready > 0; i++) {
            if (pipes[i].revents)
                capture_more(&captures[i]);
        }
        bool late = timeout_ms && monotonic_ms() - start >= timeout_ms;
        if (!running && (ready == 0 || late))
            return status;
        if (running)
            status = child_wait(pid, open ? 0 : 50);
        if (status == -ETIMEDOUT && late) {
            child_stop(pid, 1000);
            return status;
        }
    }
}

/* In memory only, since it may hold a password. */
static int input_descriptor(const char *input)
{
    int fd = memfd_create("input", MFD_CLOEXEC);
    size_t length = input ? strlen(input) : 0;
    if (fd >= 0 && length && pwrite(fd, input, length, 0) != (ssize_t)length) {
        close(fd);
        return -1;
    }
    return fd;
}

static void explain_status(const char *program, int status, struct capture *errors,
                           struct problem *problem)
{
    while (errors->length && strchr(" \r\n", errors->text[errors->length - 1]))
        errors->text[--errors->length] = '\0';
    const char *colon = errors->length ? ": " : "";
    if (status == -ETIMEDOUT)
        problem_set(problem, 0, "%s took too long and was stopped%s%s", program, colon,
                    errors->text);
    else
        problem_set(problem, 0, "%s failed with status %d%s%s", program, status, colon,
                    errors->text);
}

static int run_captured(const char *const *argv, const struct child_job *job, int input,
                        struct capture captures[2], struct problem *problem)
{
    const struct child_options options = {.input = input,
                                          .output = captures[0].ends[1],
                                          .errors = captures[1].ends[1],
                                          .environment = job->environment};
    pid_t pid = 0;
    int status = child_start(argv, &options, &pid, problem);
    if (status)
        return status;
    close_end(&captures[0], 1);
    close_end(&captures[1], 1);
    status = collect(pid, captures, job->timeout_ms);
    if (status)
        explain_status(argv[0], status, &captures[1], problem);
    if (job->output && status >= 0) {
        *job->output = captures[0].text;
        captures[0].text = NULL;
    }
    return status;
}

int child_run(const char *const *argv, const struct child_job *job, struct problem *problem)
{
    static const struct child_job defaults;
    if (!job)
        job = &defaults;
    if (job->output)
        *job->output = NULL;
    struct capture captures[2];
    bool ready = capture_open(&captures[0], job->output ? OUTPUT_MAX : 0);
    ready &= capture_open(&captures[1], ERRORS_MAX);
    int input = input_descriptor(job->input);
    int status =
        ready && input >= 0
            ? run_captured(argv, job, input, captures, problem)
            : problem_set(problem, -EMFILE, "cannot run %s: out of memory or descriptors", argv[0]);
    for (int i = 0; i < 2; i++) {
        close_end(&captures[i], 0);
        close_end(&captures[i], 1);
        free(captures[i].text);
    }
    if (input >= 0)
        close(input);
    return status;
}
