/* SPDX-License-Identifier: BSD-3-Clause */
#include "control/beacon.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define BEACON_BASE ((off_t)1 << 62)
#define TOKEN_MASK (((uint64_t)1 << 61) - 1)

struct beacon {
    uint64_t token;
    uid_t user;
};

static socklen_t make_address(uint64_t token, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          "redoubt-control-%016" PRIx64, token);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int beacon_listen(int volume_fd, struct problem *problem)
{
    uint64_t token;
    if (getrandom(&token, sizeof token, 0) != sizeof token)
        return problem_set(problem, -EIO, "the kernel gives no random numbers");
    token &= TOKEN_MASK;
    struct sockaddr_un address;
    socklen_t length = make_address(token, &address);
    struct flock lock = {
        .l_type = F_WRLCK, .l_start = BEACON_BASE + (off_t)token, .l_len = (off_t)geteuid() + 1};

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address, length) == 0 &&
        listen(fd, SOMAXCONN) == 0 && fcntl(volume_fd, F_OFD_SETLK, &lock) == 0)
        return fd;
    int error = -errno;
    if (fd >= 0)
        close(fd);
    return problem_set(problem, error,
                       "cannot publish the control socket: %s; the volume's filesystem must "
                       "support byte-range locks, and no other program may hold one on it",
                       error_text(error));
}

void beacon_withdraw(int volume_fd)
{
    struct flock lock = {.l_type = F_UNLCK, .l_start = BEACON_BASE};
    fcntl(volume_fd, F_OFD_SETLK, &lock);
}

static bool read_beacon(const char *path, struct beacon *beacon)
{
    /* Merely opening some other kinds of file has effects. */
    struct stat status;
    if (stat(path, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)))
        return false;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    /* Asking about a read lock finds write locks only, which a mere reader cannot take. */
    struct flock lock = {.l_type = F_RDLCK, .l_start = BEACON_BASE};
    bool lit = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK &&
               lock.l_start >= BEACON_BASE && lock.l_len > 0;
    close(fd);
    *beacon = (struct beacon){(uint64_t)(lock.l_start - BEACON_BASE), (uid_t)(lock.l_len - 1)};
    return lit;
}

bool beacon_is_lit(const char *path)
{
    struct beacon beacon;
    return read_beacon(path, &beacon);
}

/* A dying server may lose its socket an instant before its lock, and anyone can take the name. */
static bool is_published_user(int fd, const struct beacon *beacon)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 &&
           (peer.uid == beacon->user || peer.uid == 0);
}

int beacon_connect(const char *path, struct problem *problem)
{
    struct beacon beacon;
    if (!read_beacon(path, &beacon))
        return problem_set(problem, -ENOTCONN,
                           "%s is not being served; `redoubt serve` starts a server", path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        int error = -errno;
        return problem_set(problem, error, "cannot make a socket: %s", error_text(error));
    }
    struct sockaddr_un address;
    socklen_t length = make_address(beacon.token, &address);
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, length)) == 0 &&
        is_published_user(fd, &beacon))
        return fd;
    close(fd);
    return problem_set(problem, -ENOTCONN,
                       "the server of %s cannot be reached from here; if it runs in a container "
                       "or on another host, run this there",
                       path);
}
