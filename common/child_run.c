/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a program to its end, feeding it and keeping what it prints. */
#include "common/child.h"

#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define OUTPUT_MAX ((size_t)16 << 20)
#define ERRORS_MAX ((size_t)500)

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
