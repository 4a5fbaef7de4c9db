/* SPDX-License-Identifier: BSD-3-Clause */
#include "control/discovery.h"

#include "common/unix_socket.h"
#include "volume/backing.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#define DISCOVERY_BASE ((off_t)1 << 62)
#define TOKEN_MASK (((uint64_t)1 << 61) - 1)

struct sighting {
    uint64_t token;
    uid_t user;
};

static struct abstract_name socket_name(uint64_t token)
{
    return abstract_name("redoubt-control-%016" PRIx64, token);
}

int discovery_prepare(struct discovery *discovery, const char *path, struct io *io,
                      struct problem *problem)
{
    *discovery = (struct discovery){.volume_fd = -1};
    if (backing_image(path)) {
        discovery->token = io_rbd_token(io);
        return 0;
    }
    if (getrandom(&discovery->token, sizeof discovery->token, 0) != sizeof discovery->token)
        return problem_set(problem, -EIO, "the kernel gives no random numbers");
    discovery->token &= TOKEN_MASK;
    discovery->volume_fd = open(path, O_RDWR | O_CLOEXEC);
    if (discovery->volume_fd >= 0)
        return 0;
    int error = -errno;
    return problem_set(problem, error, "cannot open %s: %s", path, error_text(error));
}

int discovery_listen(const struct discovery *discovery, struct problem *problem)
{
    const struct abstract_name name = socket_name(discovery->token);
    int fd = abstract_bind(&name, SOCK_STREAM);
    if (fd < 0)
        return problem_set(problem, fd, "cannot make the control socket: %s", error_text(fd));
    if (discovery->volume_fd < 0)
        return fd;
    struct flock lock = {.l_type = F_WRLCK,
                         .l_start = DISCOVERY_BASE + (off_t)discovery->token,
                         .l_len = (off_t)geteuid() + 1};
    if (fcntl(discovery->volume_fd, F_OFD_SETLK, &lock) == 0)
        return fd;
    int error = -errno;
    close(fd);
    return problem_set(problem, error,
                       "cannot publish the control socket: %s; the volume's filesystem must "
                       "support byte-range locks, and no other program may hold one on it",
                       error_text(error));
}

void discovery_withdraw(const struct discovery *discovery)
{
    struct flock lock = {.l_type = F_UNLCK, .l_start = DISCOVERY_BASE};
    if (discovery->volume_fd >= 0)
        fcntl(discovery->volume_fd, F_OFD_SETLK, &lock);
}

void discovery_close(struct discovery *discovery)
{
    if (discovery->volume_fd >= 0)
        close(discovery->volume_fd);
    discovery->volume_fd = -1;
}

static bool sight_on_file(const char *path, struct sighting *sighting)
{
    /* Merely opening some other kinds of file has effects. */
    struct stat status;
    if (stat(path, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISBLK(status.st_mode)))
        return false;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    /* Asking about a read lock finds write locks only, which a mere reader cannot take. */
    struct flock lock = {.l_type = F_RDLCK, .l_start = DISCOVERY_BASE};
    bool lit = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK &&
               lock.l_start >= DISCOVERY_BASE && lock.l_len > 0;
    close(fd);
    *sighting =
        (struct sighting){(uint64_t)(lock.l_start - DISCOVERY_BASE), (uid_t)(lock.l_len - 1)};
    return lit;
}

/* Anyone can take the name of a server that has gone, and its discovery may outlast it. */
static int approach(struct sighting sighting, struct problem *problem)
{
    const struct abstract_name name = socket_name(sighting.token);
    uid_t user;
    int fd = abstract_connect(&name, SOCK_STREAM, &user);
    if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM)
        return problem_set(problem, fd, "cannot make a socket: %s", error_text(fd));
    if (fd == -EAGAIN)
        return problem_set(problem, fd, "the server takes no connections");
    if (fd >= 0 && (user == sighting.user || user == 0))
        return fd;
    if (fd >= 0)
        close(fd);
    return -ENOTCONN;
}

static int refuse_unserved(const char *path, struct problem *problem)
{
    return problem_set(problem, -ENOTCONN,
                       "%s is not being served%s; `redoubt serve` starts a server", path,
                       backing_image(path) ? " on this host" : "");
}

static int connect_by_image(const char *path, struct problem *problem)
{
    struct io_rbd_facts facts;
    int error = backing_inspect(path, &facts, problem);
    if (error)
        return error;
    int fd = facts.holder.host[0]
                 ? approach((struct sighting){facts.holder.token, facts.holder.user}, problem)
                 : -ENOTCONN;
    return fd == -ENOTCONN ? refuse_unserved(path, problem) : fd;
}

bool discovery_finds_server(const char *path)
{
    struct sighting sighting;
    if (!backing_image(path))
        return sight_on_file(path, &sighting);
    int fd = connect_by_image(path, NULL);
    if (fd >= 0)
        close(fd);
    return fd >= 0 || fd == -EAGAIN;
}

int discovery_connect(const char *path, struct problem *problem)
{
    struct sighting sighting;
    if (backing_image(path))
        return connect_by_image(path, problem);
    if (!sight_on_file(path, &sighting))
        return refuse_unserved(path, problem);
    int fd = approach(sighting, problem);
    if (fd != -ENOTCONN)
        return fd;
    return problem_set(problem, fd,
                       "the server of %s cannot be reached from here; if it runs in a container "
                       "or on another host, run this there",
                       path);
}
