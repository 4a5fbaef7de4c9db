/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/backing.h"

#include "common/units.h"
#include "common/unix_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define IMAGE_PREFIX "rbd:"
#define CLAIM_OFFSET 1 /* a byte of a file, whose lock says that it has a snapshotter */

const char *backing_image(const char *path)
{
    return strncmp(path, IMAGE_PREFIX, strlen(IMAGE_PREFIX)) == 0 ? path + strlen(IMAGE_PREFIX)
                                                                  : NULL;
}

static const char *file_advice(int error)
{
    switch (error) {
    case -ENOENT:
        return "it does not exist; check the path";
    case -EWOULDBLOCK:
        return "it is in use by another process, which `fuser -v` names; wait for that or stop it";
    case -EBUSY:
        return "the device is mounted or otherwise in use; release it first";
    case -EISDIR:
    case -ENOTBLK:
        return "it is neither a regular file nor a block device, so it is not a Redoubt volume";
    case -EOPNOTSUPP:
        return "its filesystem cannot bypass the page cache; use --cache page";
    case -EACCES:
        return "permission denied; run this as root or as the volume's owner";
    default:
        return error_text(error);
    }
}

static const char *image_advice(int error)
{
    switch (error) {
    case -ENOSYS:
        return "this Redoubt was built without Ceph; install librbd-dev and build it again";
    case -ELIBACC:
        return "Ceph's library librbd.so.1 is missing or too old; on Debian, install librbd1";
    case -EILSEQ:
        return "an image is named rbd:POOL/IMAGE or rbd:POOL/NAMESPACE/IMAGE; for a file of that "
               "name, put ./ in front";
    case -EDESTADDRREQ:
        return "there is no usable Ceph configuration; check /etc/ceph/ceph.conf, or name another "
               "in CEPH_CONF";
    case -ETIMEDOUT:
        return "Ceph does not answer; check `ceph status` and the network";
    case -EACCES:
        return "Ceph refuses this user; check REDOUBT_CEPH_USER, its keyring and its rights to "
               "the pool";
    case -ENXIO:
        return "there is no such pool or namespace; `ceph osd pool ls` and `rbd namespace ls` list "
               "them";
    case -ENOENT:
        return "there is no such image; `rbd ls POOL` lists them";
    case -ENOLCK:
        return "the image has no exclusive lock; add it with `rbd feature enable POOL/IMAGE "
               "exclusive-lock`";
    case -EOPNOTSUPP:
        return "a setting of its pool or image turns on a cache that can lose flushed writes; run "
               "`rbd config image set POOL/IMAGE rbd_cache false`, and keep pwl_cache out of "
               "rbd_plugins";
    case -ENOPKG:
        return "it needs a feature or a plugin that this librbd lacks; see `rbd info` and "
               "rbd_plugins in `rbd config image list`";
    case -EMEDIUMTYPE:
        return "its lock seems to be another program's, and was left alone; check the name and "
               "`rbd lock ls`, or if a Redoubt has just died, try again in a minute";
    case -EWOULDBLOCK:
        return "another process is taking it at this moment; try again";
    case -ESTALE:
        return "another process took it over while this server was starting";
    default:
        return error_text(error);
    }
}

static int explain(const char *path, int error, struct problem *problem)
{
    if (!error)
        return 0;
    return problem_set(problem, error, "cannot open %s: %s", path,
                       backing_image(path) ? image_advice(error) : file_advice(error));
}

static int open_image(const char *path, const struct io_file_options *options, struct io **io,
                      struct problem *problem)
{
    struct io_rbd_holder holder = {0};
    int error = io_rbd_open(backing_image(path), options, io, &holder);
    if (error == -EBUSY && holder.host[0])
        return problem_set(problem, error,
                           "%s is in use on the host %s; run this there, or if that host has "
                           "failed, run `redoubt takeover` here",
                           path, holder.host);
    if (error == -EWOULDBLOCK && holder.host[0])
        return problem_set(problem, error,
                           "%s is in use by another process on this host; wait for that or stop "
                           "it, or fence it with `redoubt takeover`",
                           path);
    if (error == -EWOULDBLOCK && holder.address[0])
        return problem_set(problem, error,
                           "%s is in use by the Ceph client at %s; stop that, or if it has died, "
                           "run `redoubt takeover`",
                           path, holder.address);
    return explain(path, error, problem);
}

int open_backing(const char *path, const struct io_file_options *options, struct io **io,
                 struct problem *problem)
{
    if (backing_image(path))
        return open_image(path, options, io, problem);
    int error = io_file_open(path, options, io);
    if (error == -ENOENT && options->create)
        return problem_set(problem, error, "cannot create %s: its directory does not exist", path);
    return explain(path, error, problem);
}

int backing_inspect(const char *path, struct io_rbd_facts *facts, struct problem *problem)
{
    return explain(path, io_rbd_inspect(backing_image(path), facts), problem);
}

int backing_examine(const char *path, bool *empty, struct problem *problem)
{
    if (backing_image(path)) {
        struct io_rbd_facts facts = {0};
        int error = backing_inspect(path, &facts, problem);
        *empty = facts.size == 0;
        return error;
    }
    struct stat status;
    *empty = stat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0;
    return explain(path, lstat(path, &status) == 0 ? 0 : -errno, problem);
}

static const char *directory_of(const char *path, char copy[PATH_MAX])
{
    (void)snprintf(copy, PATH_MAX, "%s", path);
    return dirname(copy);
}

bool backing_is_on_fat(const char *path)
{
    char copy[PATH_MAX];
    struct statfs host;
    return !backing_image(path) &&
           (statfs(path, &host) == 0 || statfs(directory_of(path, copy), &host) == 0) &&
           host.f_type == MSDOS_SUPER_MAGIC;
}

int backing_check_capacity(const char *path, uint64_t capacity, struct problem *problem)
{
    if (capacity <= FAT_FILE_BYTES_MAX || !backing_is_on_fat(path))
        return 0;
    return problem_set(problem, -EFBIG,
                       "that disk is formatted as FAT32, where a file cannot reach 4 GiB, and the "
                       "capacity would be %s. Format it as exFAT or ext4, or if 4 GiB will do for "
                       "all data and history, give --capacity 4095M",
                       format_size(capacity).text);
}

int backing_abandon(const char *path, struct io *io, bool existed)
{
    const char *image = backing_image(path);
    int error = 0;
    if (image && existed)
        error = io_rbd_empty(io);
    else if (!image && (existed ? truncate(path, 0) : unlink(path)) != 0)
        error = -errno;
    io->ops->close(io);
    return image && !existed ? io_rbd_remove(image) : error;
}

int backing_suspend(const char *path, struct io *io, struct problem *problem)
{
    return backing_image(path) ? explain(path, io_rbd_suspend(io), problem) : 0;
}

int backing_resume(const char *path, struct io *io, struct problem *problem)
{
    return backing_image(path) ? explain(path, io_rbd_resume(io), problem) : 0;
}

void backing_let_go(const char *path, struct io *io)
{
    if (backing_image(path))
        io_rbd_let_go(io);
}

int backing_take_over(const char *path, struct io_rbd_holder *previous, struct problem *problem)
{
    return explain(path, io_rbd_take_over(backing_image(path), previous), problem);
}

static int claim_file(const char *path, struct problem *problem)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = CLAIM_OFFSET, .l_len = 1};
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return explain(path, -errno, problem);
    if (fcntl(fd, F_OFD_SETLK, &lock) == 0 || (errno != EAGAIN && errno != EACCES))
        return fd;
    close(fd);
    return -EBUSY;
}

/* Anyone can take an abstract name, and a stranger who has must not be able to stop snapshots. */
static bool is_rival(const struct abstract_name *name, uid_t server_user)
{
    uid_t user;
    int fd = abstract_connect(name, SOCK_STREAM | SOCK_NONBLOCK, &user);
    if (fd < 0)
        return false;
    close(fd);
    return user == 0 || user == geteuid() || user == server_user;
}

static int claim_image(const char *path, struct problem *problem)
{
    struct io_rbd_facts facts;
    int error = backing_inspect(path, &facts, problem);
    if (error)
        return error;
    const struct abstract_name name = abstract_name("redoubt-snapshotter-%s", facts.identity);
    int fd = abstract_bind(&name, SOCK_STREAM);
    if (fd == -EADDRINUSE && is_rival(&name, facts.holder.user))
        return -EBUSY;
    if (fd == -EADDRINUSE && (fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0)
        fd = -errno;
    return fd < 0 ? problem_set(problem, fd, "cannot make a socket: %s", error_text(fd)) : fd;
}

int backing_claim(const char *path, struct problem *problem)
{
    int fd = backing_image(path) ? claim_image(path, problem) : claim_file(path, problem);
    if (fd == -EBUSY)
        problem_set(problem, fd, "%s has a snapshotter already; stop that one first", path);
    return fd;
}
