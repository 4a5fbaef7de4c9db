/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The kernel holds each read and write of the checker until it is answered here. If it is of the
 * disk, the range is filled first. Then the call goes on unchanged.
 *
 * Threads can swap a descriptor between the look and the call, so nothing that keeps the checker
 * in depends on that look: all that a checker gains by it is zeros in place of its own disk.
 */
#include "snapshotter/files/checker.h"

#include "common/bytes.h"
#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/units.h"
#include "snapshotter/files/checker_start.h"

#include <errno.h>
#include <poll.h>
#include <seccomp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define LOOK_UP_MS 100
#define NOT_STARTED 127

struct checker_run {
    struct checker *checker;
    const char *name;
    struct checker_process process;
    struct problem *problem;
    size_t output_length;
    bool executed, read_disk;
};

/* 1 if the call's descriptor is the disk, else 0 or a negative errno. */
static int is_disk(const struct checker_run *run, const struct seccomp_notif *call,
                   unsigned argument)
{
    AUTO_FREE char *path = text_format("/proc/%u/fd/%d", call->pid, (int)call->data.args[argument]);
    struct stat status;

    if (stat(path, &status) == 0)
        return disk_file_is(run->checker->disk, &status);
    if (errno == ENOENT)
        return 0;
    return problem_set(run->problem, -errno,
                       "cannot look at %s: %s. Run this as an ordinary user, or leave root "
                       "CAP_SYS_PTRACE",
                       path, error_text(-errno));
}

/* The number after `label` at the start of a file in /proc. */
static int read_number(const struct checker_run *run, const char *path, const char *label,
                       uint64_t *number)
{
    AUTO_FREE char *text = NULL;
    int error = file_read(path, &text, run->problem);

    if (error)
        return error;
    if (strncmp(text, label, strlen(label)) != 0)
        return problem_set(run->problem, -EPROTO, "%s does not begin as it should", path);
    *number = strtoull(text + strlen(label), NULL, 10);
    return 0;
}

static int before_transfer(struct checker_run *run, const struct seccomp_notif *call)
{
    int number = call->data.nr;
    struct disk_access access = {(pid_t)call->pid, call->data.args[3], call->data.args[2],
                                 number == SCMP_SYS(write) || number == SCMP_SYS(pwrite64)};
    int result = is_disk(run, call, 0);

    if (result <= 0)
        return result;
    if (number == SCMP_SYS(read) || number == SCMP_SYS(write)) {
        AUTO_FREE char *path =
            text_format("/proc/%u/fdinfo/%d", call->pid, (int)call->data.args[0]);

        result = read_number(run, path, "pos:", &access.offset);
    }
    run->read_disk = true;
    return result < 0 ? result : disk_file_prepare(run->checker->disk, access, run->problem);
}

/*
 * The kernel enforces the limit, but a checker that meets it exits as it does for a corrupt
 * filesystem. Whatever malloc tries first, its last resort is mmap.
 */
static int before_mapping(const struct checker_run *run, const struct seccomp_notif *call)
{
    AUTO_FREE char *path = text_format("/proc/%u/statm", call->pid);
    uint64_t pages = 0;
    int result = call->data.args[3] & MAP_ANONYMOUS ? 0 : is_disk(run, call, 4);

    if (result > 0)
        return problem_set(run->problem, -ENOTSUP, "%s maps its disk, which cannot be followed",
                           run->name);
    if (result == 0)
        result = read_number(run, path, "", &pages);
    if (result < 0)
        return result;
    if (call->data.args[1] > excess(run->checker->memory_bytes, pages * getpagesize()))
        return problem_set(run->problem, -ENOMEM, "%s needs more than %s of memory", run->name,
                           format_size(run->checker->memory_bytes).text);
    return 0;
}

static int prepare_for(struct checker_run *run, const struct seccomp_notif *call)
{
    int number = call->data.nr;

    /* Its last call is over. */
    disk_file_release(run->checker->disk, (pid_t)call->pid);
    if (number == SCMP_SYS(exit))
        return 0;
    if (number == SCMP_SYS(mmap))
        return before_mapping(run, call);
    if (number != SCMP_SYS(execve))
        return before_transfer(run, call);
    if (run->executed)
        return problem_set(run->problem, -EPERM, "%s tried to run another program", run->name);
    run->executed = true;
    return 0;
}

static int answer_call(struct checker_run *run)
{
    int listener = run->process.listener;
    struct seccomp_notif call = {0};

    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0)
        return errno == ENOENT || errno == EINTR
                   ? 0
                   : problem_set(run->problem, -errno, "cannot follow %s: %s", run->name,
                                 error_text(-errno));

    int error = prepare_for(run, &call);
    struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};

    /* Either fails if the thread has gone meanwhile, and then nothing was amiss. */
    if (error)
        return TEMP_FAILURE_RETRY(ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id)) ? 0
                                                                                           : error;
    TEMP_FAILURE_RETRY(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer));
    return 0;
}

/* What does not fit is dropped. False at the end. */
static bool read_output(struct checker_run *run)
{
    char chunk[4096];
    ssize_t got = TEMP_FAILURE_RETRY(read(run->process.output, chunk, sizeof(chunk)));
    size_t kept = min_u64(got > 0 ? got : 0, CHECKER_OUTPUT_BYTES - 1 - run->output_length);

    memcpy(run->checker->output + run->output_length, chunk, kept);
    run->output_length += kept;
    run->checker->output[run->output_length] = '\0';
    return got > 0;
}

static int check_limits(const struct checker_run *run, uint64_t began_ms)
{
    const struct checker *checker = run->checker;

    if (checker->cancelled && checker->cancelled())
        return problem_set(run->problem, -EINTR, "interrupted");
    if (monotonic_ms() - began_ms > checker->limit_ms)
        return problem_set(run->problem, -ETIMEDOUT, "%s took too long and was stopped", run->name);
    return disk_file_check_size(checker->disk, run->problem);
}

/* Returns the exit status, or an error while the checker still runs. */
static int follow(struct checker_run *run)
{
    struct pollfd waits[] = {{run->process.listener, POLLIN, 0}, {run->process.output, POLLIN, 0}};
    uint64_t began_ms = monotonic_ms();
    int error;

    while (!(error = check_limits(run, began_ms))) {
        bool ending = waits[1].fd < 0;
        int status = ending ? child_wait(run->process.pid, 0) : -1;

        if (status >= 0)
            return status;
        if (poll(waits, 2, ending ? 1 : LOOK_UP_MS) <= 0)
            continue;
        if (waits[1].revents && !read_output(run))
            waits[1].fd = -1;
        error = waits[0].revents & POLLIN ? answer_call(run) : 0;
        if (error)
            break;
    }
    return error;
}

/* A checker that never saw its disk must not condemn it. */
static int vet_status(const struct checker_run *run, int status)
{
    char *first_line = run->checker->output;

    if (status > NOT_STARTED)
        return problem_set(run->problem, -ECANCELED, "%s was ended by signal %d", run->name,
                           status - 128);
    if (run->read_disk)
        return status;
    return problem_set(run->problem, -ECANCELED,
                       "%s ended with status %d before it read the disk; check that it runs, and "
                       "that /proc is mounted. It said: %.*s",
                       run->name, status, (int)min_u64(strcspn(first_line, "\n"), 200), first_line);
}

int checker_run(struct checker *checker, const char *const *command, struct problem *problem)
{
    struct checker_run run = {.checker = checker, .name = command[0], .problem = problem};

    /* Elsewhere an offset takes two arguments, in an order that varies. */
    if (sizeof(long) < sizeof(uint64_t))
        return problem_set(problem, -ENOTSUP, "validation needs a 64-bit system");
    checker->output[0] = '\0';

    int status = checker_start(command, disk_file_descriptor(checker->disk), checker->memory_bytes,
                               &run.process, problem);

    if (status)
        return status;
    status = follow(&run);
    if (status < 0) {
        kill(run.process.pid, SIGKILL);
        child_wait(run.process.pid, CHILD_FOREVER);
    }
    close(run.process.listener);
    close(run.process.output);
    return status < 0 ? status : vet_status(&run, status);
}
