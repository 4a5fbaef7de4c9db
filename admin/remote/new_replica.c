/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/new_replica.h"

#include "common/bytes.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "crypto/cipher.h"
#include "volume/backing.h"
#include "volume/describe.h"
#include "volume/mount_point.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define CAPACITY_STEP ((uint64_t)1 << 20)

bool may_be_vacant(int error)
{
    return error == -ENOENT || error == -EMEDIUMTYPE || error == -ENODATA;
}

static uint64_t default_capacity(const char *path, uint64_t size)
{
    uint64_t capacity = volume_default_capacity(size);
    struct statvfs filesystem;
    if (statvfs(path, &filesystem) != 0 || filesystem.f_blocks == 0)
        return capacity;
    uint64_t room = (uint64_t)filesystem.f_bavail * filesystem.f_frsize / 10 * 9;
    return min_u64(capacity, max_u64(room - room % CAPACITY_STEP, CAPACITY_STEP));
}

static int cannot_create(const char *path, int error, struct problem *problem)
{
    return problem_set(
        problem, error, "cannot create the replica %s: %s%s", path,
        error == -ENOENT ? "its directory does not exist; is the disk mounted?" : error_text(error),
        error == -EROFS ? ". Under systemd, the unit needs ReadWritePaths= for it" : "");
}

static int check_vacancy(const char *path, struct problem *problem)
{
    if (strncmp(path, "/dev/", 5) == 0 && strncmp(path, "/dev/shm/", 9) != 0)
        return problem_set(problem, -ENOENT, "there is no device %s: is the disk attached?", path);
    AUTO_FREE char *bare = mount_point_left_bare(path);
    if (bare)
        return problem_set(problem, -ENOMEDIUM,
                           "the replica's disk is not mounted at %s, where /etc/fstab has it: plug "
                           "it in and mount it",
                           bare);
    return 0;
}

static int format(struct io *io, const char *path, const struct volume_spec *given,
                  struct problem *problem)
{
    struct volume_spec spec = *given;
    spec.replica = true;
    spec.cipher = cipher_default()->id; /* unused until a promotion replaces it */
    if (!spec.capacity && !io->fixed_size)
        spec.capacity = default_capacity(path, spec.size);
    return backing_check_capacity(path, spec.capacity, problem)
               ?: volume_create(io, &spec, NULL, problem);
}

/* An empty file keeps the name, and its lock keeps another Redoubt from taking it as vacant. */
static int rename_over_placeholder(const char *draft, const char *path)
{
    struct io *placeholder;
    uint64_t size = 0;
    int error = io_file_open(path, &(struct io_file_options){.create = true}, &placeholder);
    if (error)
        return error;
    error = placeholder->ops->size(placeholder, &size);
    if (!error && (size || placeholder->fixed_size))
        error = -EEXIST;
    if (!error && rename(draft, path) != 0)
        error = -errno;
    placeholder->ops->close(placeholder);
    return error;
}

/* NFS and most FUSE filesystems cannot refuse to replace a file, and exFAT has no hard links. */
static int publish(const char *draft, const char *path)
{
    int error = renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_NOREPLACE) == 0 ? 0 : -errno;
    if (error == -EINVAL)
        error = rename_over_placeholder(draft, path);
    return error ? error : sync_directory_of(path);
}

/*
 * Under another name first: half a replica would be neither a volume nor a vacant place. Unlike a
 * struct draft, this one is locked, is reused after a crash, and must replace nothing.
 */
static int create_file(const char *path, const struct volume_spec *spec, struct problem *problem)
{
    char draft[PATH_MAX];
    if (snprintf(draft, sizeof draft, "%s.redoubt-draft", path) >= (int)sizeof draft)
        return cannot_create(path, -ENAMETOOLONG, problem);
    struct stat status;
    if (lstat(draft, &status) == 0 && !S_ISREG(status.st_mode))
        return cannot_create(draft, -EEXIST, problem);
    struct io *io;
    int error = io_file_open(draft, &(struct io_file_options){.create = true}, &io);
    if (error)
        return cannot_create(path, error, problem);

    if (truncate(draft, 0) != 0)
        error = cannot_create(path, -errno, problem);
    if (!error)
        error = format(io, draft, spec, problem);
    if (!error && (error = publish(draft, path)))
        cannot_create(path, error, problem);
    if (error)
        (void)unlink(draft);
    io->ops->close(io);
    return error;
}

/* Made in place, and removed again if that fails. */
static int create_image(const char *path, const struct volume_spec *spec, struct problem *problem)
{
    struct io *io;
    int error = open_backing(path, &(struct io_file_options){.create = true}, &io, problem);
    if (error)
        return error;
    error = format(io, path, spec, problem);
    if (error && error != -EEXIST)
        (void)backing_abandon(path, io, false);
    else
        io->ops->close(io);
    return error;
}

int new_replica(const char *path, const struct volume_spec *spec, struct problem *problem)
{
    if (!spec->size || spec->size > VOLUME_SIZE_MAX || spec->size % SECTOR_BYTES)
        return problem_set(problem, -EINVAL, "the sender's volume has an impossible size");
    struct io *io;
    int error = open_backing(path, &(struct io_file_options){0}, &io, problem);
    if (error == -ENOENT)
        return check_vacancy(path, problem)
                   ?: (backing_image(path) ? create_image : create_file)(path, spec, problem);
    if (error)
        return error;
    error = format(io, path, spec, problem);
    struct volume_label label;
    struct problem cause;
    if (error == -EEXIST && volume_probe(io, &label, &cause) != 0)
        problem_set(problem, error, "%s is not empty, so it is left alone, and is no replica: %s",
                    path, cause.text);
    io->ops->close(io);
    return error;
}

static int check_new_file(const char *path, uint64_t size, uint64_t capacity,
                          struct problem *problem)
{
    AUTO_FREE char *copy = text_copy(path);
    const char *folder = dirname(copy);
    if (access(folder, F_OK) != 0)
        return cannot_create(path, -errno, problem);
    const int error = check_vacancy(path, problem);
    if (!error && access(folder, W_OK | X_OK) != 0)
        return cannot_create(path, -errno, problem);
    if (!capacity)
        capacity =
            default_capacity(folder, size && size <= VOLUME_SIZE_MAX ? size : VOLUME_SIZE_MAX);
    return error ? error : backing_check_capacity(path, capacity, problem);
}

static int check_existing(const char *path, struct problem *problem)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return problem_set(problem, -EISDIR,
                           "the replica is a file: add its name, as in %s/office.rdbt", path);
    if (access(path, R_OK | W_OK) != 0)
        return problem_set(problem, -errno, "cannot write to %s: %s", path, error_text(-errno));
    return 0;
}

json_t *new_replica_place(const char *path, uint64_t size, uint64_t capacity)
{
    if (backing_image(path))
        return json_object();
    struct problem problem;
    bool empty;
    const bool exists = backing_examine(path, &empty, &problem) == 0;
    const int error =
        exists ? check_existing(path, &problem) : check_new_file(path, size, capacity, &problem);
    AUTO_FREE char *mount = mount_point_of(path);
    return json_pack("{s:b, s:o*, s:o*, s:o*}", "vacant", empty, "mount",
                     mount ? describe_text(mount) : NULL, "filesystem", filesystem_token(path),
                     "fault", error ? describe_text(problem.text) : NULL);
}
