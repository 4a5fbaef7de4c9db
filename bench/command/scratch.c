/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/scratch.h"

#include "admin/cli/command.h"
#include "admin/cli/remove_tree.h"
#include "common/units.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define PATTERN "/redoubt-bench.XXXXXX"
#define SPARE_BYTES ((uint64_t)256 << 20)
#define PLAIN_LETTERS "/.-_0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

static const char *temporary_directory(const char *fallback)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : fallback;
}

/* 0 or a negative errno; `path` is empty after a failure. */
static int make_directory(char *path, size_t size, const char *parent)
{
    int error = 0;
    if (snprintf(path, size, "%s" PATTERN, parent) >= (int)size)
        error = -ENAMETOOLONG;
    else if (!mkdtemp(path))
        error = -errno;
    if (error)
        *path = '\0';
    return error;
}

static int make_data_directory(struct scratch *scratch, const char *parent, struct problem *problem)
{
    char resolved[PATH_MAX];
    int error = realpath(parent, resolved)
                    ? make_directory(scratch->data, sizeof scratch->data, resolved)
                    : -errno;
    return error ? problem_set(problem, error,
                               "cannot make a scratch directory in %s: %s; name another with "
                               "--directory",
                               parent, error_text(error))
                 : 0;
}

/* Its paths go into socket addresses, URIs and configuration files. */
static int make_run_directory(struct scratch *scratch, struct problem *problem)
{
    const char *parent = temporary_directory("/tmp");
    bool plain = parent[0] == '/' && !parent[strspn(parent, PLAIN_LETTERS)];
    if (plain && make_directory(scratch->run, sizeof scratch->run, parent) == 0)
        return 0;
    int error = make_directory(scratch->run, sizeof scratch->run, "/tmp");
    return error ? problem_set(problem, error,
                               "cannot make a directory for sockets in /tmp: %s; set TMPDIR to "
                               "another with a short name",
                               error_text(error))
                 : 0;
}

/* It guards nothing but generated data. */
static int write_key(struct scratch *scratch, struct problem *problem)
{
    snprintf(scratch->key, sizeof scratch->key, "%s/key", scratch->run);
    int fd = open(scratch->key, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = fd >= 0 && dprintf(fd, "%08x%08x\n", arc4random(), arc4random()) > 0 ? 0 : -errno;
    if (fd >= 0)
        close(fd);
    return error
               ? problem_set(problem, error, "cannot write %s: %s", scratch->key, error_text(error))
               : 0;
}

int scratch_open(struct scratch *scratch, const char *parent, struct problem *problem)
{
    *scratch = (struct scratch){0};
    int error =
        make_data_directory(scratch, parent ? parent : temporary_directory("/var/tmp"), problem);
    if (!error)
        error = make_run_directory(scratch, problem);
    if (!error)
        error = write_key(scratch, problem);
    if (error)
        scratch_close(scratch);
    return error;
}

void scratch_close(struct scratch *scratch)
{
    if (*scratch->data)
        remove_tree(scratch->data);
    if (*scratch->run)
        remove_tree(scratch->run);
    *scratch = (struct scratch){0};
}

int scratch_make_sparse(const char *path, uint64_t size, struct problem *problem)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = fd >= 0 && ftruncate(fd, (off_t)size) == 0 ? 0 : -errno;
    if (fd >= 0)
        close(fd);
    return error ? problem_set(problem, error, "cannot make %s: %s", path, error_text(error)) : 0;
}

int scratch_require_space(const char *directory, uint64_t bytes, struct problem *problem)
{
    struct statvfs status;
    if (statvfs(directory, &status) != 0)
        return problem_set(problem, -errno, "cannot tell how much room %s has: %s", directory,
                           error_text(-errno));
    uint64_t available = (uint64_t)status.f_bavail * status.f_frsize;
    if (available >= SPARE_BYTES && available - SPARE_BYTES >= bytes)
        return 0;
    return problem_set(problem, -ENOSPC,
                       "this run may take %s and would leave %s spare, but the filesystem of %s "
                       "has %s free; choose another directory, or a smaller run",
                       format_size(bytes).text, format_size(SPARE_BYTES).text, directory,
                       format_size(available).text);
}
