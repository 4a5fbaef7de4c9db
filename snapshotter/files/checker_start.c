/* SPDX-License-Identifier: BSD-3-Clause */
/* Between fork and exec a threaded process may only make system calls, so all is prepared. */
#include "snapshotter/files/checker_start.h"

#include "common/child.h"
#include "common/heap_text.h"
#include "common/unix_socket.h"
#include "snapshotter/files/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define DESCRIPTORS 4
#define DISK_PATH "/proc/self/fd/3"

struct launch {
    struct confinement confinement;
    struct words argv;
    int disk, output[2], report[2];
};

/* What the child tells its parent. Without an error, the listener comes along. */
struct report {
    int error;
    enum confine_step step;
};

/* Not by PATH: only here does it find its libraries among those that it may read. */
static char *find_program(const char *name)
{
    for (const char *const *folder =
             WORDS("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin");
         *folder; folder++) {
        char *path = text_format("%s/%s", *folder, name);

        if (access(path, X_OK) == 0)
            return path;
        text_free(&path);
    }
    return NULL;
}

static bool arrange_descriptors(struct launch *launch)
{
    int wanted[DESCRIPTORS] = {open("/dev/null", O_RDONLY), launch->output[1], launch->output[1],
                               launch->disk};

    /* Out of the way first, since one may sit where another is to go. */
    launch->report[1] = fcntl(launch->report[1], F_DUPFD, DESCRIPTORS);
    for (int i = 0; i < DESCRIPTORS; i++)
        wanted[i] = fcntl(wanted[i], F_DUPFD, DESCRIPTORS);
    for (int i = 0; i < DESCRIPTORS; i++)
        if (dup2(wanted[i], i) < 0)
            return false;
    return close_range(DESCRIPTORS, ~0U, CLOSE_RANGE_CLOEXEC) == 0;
}

static bool send_report(int socket, struct report report, int listener)
{
    union descriptor_room room = {.header = {.cmsg_len = CMSG_LEN(sizeof(listener)),
                                             .cmsg_level = SOL_SOCKET,
                                             .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &(struct iovec){&report, sizeof(report)},
                             .msg_iovlen = 1,
                             .msg_control = &room,
                             .msg_controllen = report.error ? 0 : sizeof(room)};

    memcpy(CMSG_DATA(&room.header), &listener, sizeof(listener));
    return sendmsg(socket, &message, MSG_NOSIGNAL) > 0;
}

/* Returns the listener. */
static int receive_report(int socket, struct problem *problem)
{
    struct report report;
    union descriptor_room room = {.bytes = {0}};
    struct msghdr message = {.msg_iov = &(struct iovec){&report, sizeof(report)},
                             .msg_iovlen = 1,
                             .msg_control = &room,
                             .msg_controllen = sizeof(room)};
    int listener;

    if (TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) != sizeof(report))
        return problem_set(problem, -ECHILD,
                           "the checker ended while it was being confined. Let the service or "
                           "container call seccomp and Landlock");
    if (report.error)
        return confine_explain(report.step, report.error, problem);
    if (room.header.cmsg_type != SCM_RIGHTS)
        return problem_set(problem, -EMFILE, "cannot start the checker: out of descriptors");
    memcpy(&listener, CMSG_DATA(&room.header), sizeof(listener));
    return listener;
}

static void become_checker(struct launch *launch)
{
    /* Each further arena would count as 64 MiB. With no locale set, it speaks English. */
    static char *const environment[] = {"MALLOC_ARENA_MAX=1", NULL};
    struct report report = {.step = CONFINE_FILES};
    /* Its own session, so that Ctrl-C does not look like a verdict. */
    int listener = setsid() >= 0 && chdir("/") == 0 && arrange_descriptors(launch)
                       ? confine_program(&launch->confinement, &report.step)
                       : -errno;

    report.error = listener < 0 ? listener : 0;
    if (send_report(launch->report[1], report, listener) && !report.error)
        execve(launch->confinement.program, (char *const *)launch->argv.list, environment);
    _exit(127);
}

static void close_end(int *end)
{
    if (*end >= 0)
        close(*end);
    *end = -1;
}

static int launch_checker(struct launch *launch, struct checker_process *process,
                          struct problem *problem)
{
    int error = call_filter_compile(&launch->confinement.filter);

    if (error)
        return confine_explain(CONFINE_CALLS, error, problem);
    if (pipe2(launch->output, O_CLOEXEC) != 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, launch->report) != 0)
        return problem_set(problem, -errno, "cannot start the checker: %s", error_text(-errno));
    process->pid = fork();
    if (process->pid < 0)
        return problem_set(problem, -errno, "cannot start the checker: %s", error_text(-errno));
    if (process->pid == 0)
        become_checker(launch);
    close_end(&launch->report[1]);
    process->listener = receive_report(launch->report[0], problem);
    if (process->listener < 0) {
        child_stop(process->pid, 0);
        return process->listener;
    }
    process->output = launch->output[0];
    launch->output[0] = -1;
    return 0;
}

int checker_start(const char *const *command, int disk, uint64_t memory_bytes,
                  struct checker_process *process, struct problem *problem)
{
    AUTO_FREE char *program = find_program(command[0]);

    if (!program)
        return problem_set(problem, -ENOENT,
                           "%s is not installed; it comes with e2fsprogs, xfsprogs or ntfs-3g",
                           command[0]);

    struct launch launch = {
        .confinement = {.program = program, .memory_bytes = memory_bytes, .parent = getpid()},
        .disk = disk,
        .output = {-1, -1},
        .report = {-1, -1}};

    words_add_all(&launch.argv, command);
    words_add(&launch.argv, DISK_PATH);

    int error = launch_checker(&launch, process, problem);

    for (int i = 0; i < 2; i++) {
        close_end(&launch.output[i]);
        close_end(&launch.report[i]);
    }
    words_free(&launch.argv);
    return error;
}
