/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/share/clamd_proxy.h"

#include "common/heap_text.h"
#include "common/units.h"
#include "common/unix_socket.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define WORKERS 8
#define SILENCE_LIMIT_S 120
#define SCAN_COMMAND "zSCAN "
#define CLEAN "OK"

/* What follows "PATH: " in clamd's answer: it ends in OK, FOUND or ERROR. */
struct verdict {
    char text[256];
};

static struct clamd_proxy_plan scanner;
static int listener;

/* Up to and including a NUL. */
static bool receive_message(int fd, char *message, size_t room)
{
    const struct timeval limit = {.tv_sec = SILENCE_LIMIT_S};
    (void)setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    for (size_t used = 0; used < room;) {
        ssize_t got = recv(fd, message + used, room - used, 0);
        if (got <= 0)
            return false;
        used += (size_t)got;
        if (memchr(message, '\0', used))
            return true;
    }
    return false;
}

static bool send_file(int clamd, int file)
{
    static const char command[] = "zFILDES";
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof file)];
    } control = {.bytes = {0}};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), &file, sizeof file);
    char carrier = '\0';
    const struct msghdr message = {.msg_iov = &(struct iovec){&carrier, 1},
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = sizeof control};
    return send(clamd, command, sizeof command, MSG_NOSIGNAL) == sizeof command &&
           sendmsg(clamd, &message, MSG_NOSIGNAL) == 1;
}

static struct verdict ask_clamd(int file)
{
    struct verdict verdict = {"clamd does not answer ERROR"};
    char answer[sizeof verdict.text];
    int clamd = unix_connect(scanner.clamd_socket, SOCK_STREAM);
    if (clamd < 0)
        return verdict;
    if (send_file(clamd, file) && receive_message(clamd, answer, sizeof answer)) {
        const char *colon = strstr(answer, ": ");
        if (colon)
            (void)snprintf(verdict.text, sizeof verdict.text, "%s", colon + 2);
    }
    close(clamd);
    return verdict;
}

static struct verdict scan(const char *path)
{
    struct stat status;
    bool regular = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    int file = regular ? open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    if (file < 0)
        return (struct verdict){"cannot open the file ERROR"};
    struct verdict verdict = ask_clamd(file);
    close(file);
    return verdict;
}

/* What follows `directory` in `path`, from the slash on; NULL if it lies elsewhere. */
static const char *below(const char *directory, const char *path)
{
    size_t length = strlen(directory);
    return !strncmp(path, directory, length) && path[length] == '/' ? path + length : NULL;
}

static bool is_any_version_of(const char *present, const char *path)
{
    const char *name = below(scanner.mountpoint, present);
    const char *version = below(scanner.versions_directory, path);
    const char *old_name = version ? strchr(version + 1, '/') : NULL;
    return !strcmp(path, present) || (name && old_name && !strcmp(name, old_name));
}

/* If smbd has several versions open we cannot tell which it means, so all must be clean. */
static struct verdict scan_open_versions(pid_t smbd, const char *present)
{
    AUTO_FREE char *table = text_format("/proc/%d/fd", smbd);
    DIR *descriptors = opendir(table);
    if (!descriptors)
        return (struct verdict){"cannot see the open files of smbd ERROR"};
    struct verdict verdict = {CLEAN};
    bool found = false;
    for (const struct dirent *entry;
         !strcmp(verdict.text, CLEAN) && (entry = readdir(descriptors));) {
        char target[PATH_MAX] = ""; /* the kernel shows no longer one */
        if (readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) < 0 &&
            errno == EACCES) {
            verdict = (struct verdict){"cannot see the open files of smbd ERROR"};
            found = true;
        } else if (is_any_version_of(present, target)) {
            AUTO_FREE char *link = text_format("%s/%s", table, entry->d_name);
            verdict = scan(link);
            found = true;
        }
    }
    closedir(descriptors);
    return found ? verdict : scan(present); /* reached through a symbolic link */
}

static void answer_samba(int samba)
{
    char request[sizeof SCAN_COMMAND + PATH_MAX];
    struct ucred peer;
    socklen_t length = sizeof peer;
    if (getsockopt(samba, SOL_SOCKET, SO_PEERCRED, &peer, &length) ||
        !receive_message(samba, request, sizeof request) ||
        strncmp(request, SCAN_COMMAND, strlen(SCAN_COMMAND)) != 0)
        return;
    const char *path = request + strlen(SCAN_COMMAND);
    (void)dprintf(samba, "%s: %s%c", path, scan_open_versions(peer.pid, path).text, '\0');
}

static void *work(void *unused)
{
    for (;;) {
        int samba = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (samba < 0) {
            sleep_ms(100); /* out of descriptors, for the moment */
            continue;
        }
        answer_samba(samba);
        close(samba);
    }
    return unused;
}

/* With signals blocked, so that they go on cutting the follower's sleep short. */
static int start_workers(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = 0;
    for (int i = 0; i < WORKERS && !error; i++) {
        pthread_t worker;
        error = -pthread_create(&worker, NULL, work, NULL);
        if (!error)
            pthread_detach(worker);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

int clamd_proxy_start(const struct clamd_proxy_plan *plan, struct problem *problem)
{
    /* Copies, since the workers outlive the caller. */
    scanner = (struct clamd_proxy_plan){.clamd_socket = text_copy(plan->clamd_socket),
                                        .mountpoint = text_copy(plan->mountpoint),
                                        .versions_directory = text_copy(plan->versions_directory)};
    listener = unix_listen(plan->socket);
    const int error = listener < 0 ? listener : start_workers();
    if (error)
        problem_set(problem, error, "cannot listen on %s, so no file will open: %s", plan->socket,
                    error_text(error));
    return error;
}
