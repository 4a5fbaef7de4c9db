/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/fileset.h"

#include "admin/cli/command.h"
#include "admin/cli/remove_tree.h"
#include "bench/command/mounted.h"
#include "bench/command/scratch.h"
#include "bench/command/zip_file.h"
#include "common/heap_text.h"

#include <errno.h>
#include <fcntl.h>
#include <gcrypt.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#define CHUNK_BYTES ((size_t)1 << 20)
#define MEDIUM_BYTES ((uint64_t)4 << 20)
#define SMALL_BYTES ((uint64_t)500 << 10)

/* With less data, small files become fewer and not smaller: their size is what they test. */
struct file_shape file_shape_at(size_t index, uint64_t total_bytes)
{
    const struct file_shape shapes[FILE_SHAPES] = {
        {"huge", 1, total_bytes},
        {"large", 4, total_bytes / 4},
        {"medium", total_bytes / MEDIUM_BYTES, MEDIUM_BYTES},
        {"small", total_bytes / SMALL_BYTES, SMALL_BYTES},
    };
    return shapes[index];
}

static char *file_in(const char *directory, uint64_t index)
{
    return text_format("%s/%06ju.zip", directory, (uintmax_t)index);
}

static int cannot(const char *verb, const char *path, struct problem *problem)
{
    return problem_set(problem, -errno, "cannot %s %s: %s", verb, path, error_text(-errno));
}

/* One pass over a file, which is copied, hashed or both. */
struct pass {
    const char *from;
    const char *to; /* may be NULL */
    uint64_t limit;
    uint8_t *hash; /* may be NULL */
};

static bool write_all(int fd, const uint8_t *data, size_t length)
{
    while (length) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, data, length));
        if (written < 0)
            return false;
        data += written;
        length -= (size_t)written;
    }
    return true;
}

static int pump(const struct pass *pass, int in, int out, gcry_md_hd_t digest,
                struct problem *problem)
{
    static uint8_t chunk[CHUNK_BYTES];
    for (uint64_t left = pass->limit; left;) {
        if (interrupted())
            return problem_set(problem, -EINTR, "interrupted");
        ssize_t got = TEMP_FAILURE_RETRY(read(in, chunk, left < CHUNK_BYTES ? left : CHUNK_BYTES));
        if (got <= 0)
            return got ? cannot("read", pass->from, problem) : 0;
        if (pass->to && !write_all(out, chunk, (size_t)got))
            return cannot("write", pass->to, problem);
        if (digest)
            gcry_md_write(digest, chunk, (size_t)got);
        left -= (uint64_t)got;
    }
    return 0;
}

static int pump_and_hash(const struct pass *pass, int in, int out, struct problem *problem)
{
    gcry_md_hd_t digest = NULL;
    if (pass->hash && gcry_md_open(&digest, GCRY_MD_SHA256, 0))
        return problem_set(problem, -ENOMEM, "out of memory");
    int error = pump(pass, in, out, digest, problem);
    if (pass->hash)
        memcpy(pass->hash, gcry_md_read(digest, 0), HASH_BYTES);
    gcry_md_close(digest);
    return error;
}

static int run_pass(const struct pass *pass, struct problem *problem)
{
    int in = open(pass->from, O_RDONLY | O_CLOEXEC);
    if (in < 0)
        return cannot("read", pass->from, problem);
    int out = pass->to ? open(pass->to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    int error = pass->to && out < 0 ? cannot("create", pass->to, problem)
                                    : pump_and_hash(pass, in, out, problem);
    if (out >= 0 && close(out) && !error)
        error = cannot("write", pass->to, problem);
    close(in);
    return error;
}

static int create_file(const char *path, uint64_t bytes, struct problem *problem)
{
    FILE *out = fopen(path, "wxe");
    if (!out)
        return cannot("create", path, problem);
    int error = zip_file_write(out, bytes);
    if (fclose(out) && !error)
        error = -errno;
    return error ? problem_set(problem, error, "cannot write %s: %s", path, error_text(error)) : 0;
}

int fileset_create(struct fileset *set, struct file_shape shape, const char *directory,
                   struct problem *problem)
{
    *set = (struct fileset){.shape = shape, .hashes = calloc(shape.files, sizeof *set->hashes)};
    if (!set->hashes)
        return problem_set(problem, -ENOMEM, "out of memory");
    if (mkdir(directory, 0700))
        return cannot("create", directory, problem);
    set->directory = text_copy(directory);
    int error = 0;
    for (uint64_t i = 0; i < shape.files && !error; i++) {
        AUTO_FREE char *file = file_in(directory, i);
        error = create_file(file, shape.file_bytes, problem);
        if (!error)
            error = run_pass(&(struct pass){file, NULL, shape.file_bytes, set->hashes[i]}, problem);
    }
    return error;
}

void fileset_remove(struct fileset *set)
{
    if (set->directory)
        remove_tree(set->directory);
    free(set->directory);
    free(set->hashes);
    *set = (struct fileset){0};
}

/* Reading one byte more than there should be shows a file that has grown. */
int fileset_verify(const struct fileset *set, const char *directory, struct problem *problem)
{
    for (uint64_t i = 0; i < set->shape.files; i++) {
        uint8_t hash[HASH_BYTES];
        AUTO_FREE char *file = file_in(directory, i);
        int error = run_pass(&(struct pass){file, NULL, set->shape.file_bytes + 1, hash}, problem);
        if (error)
            return error;
        if (!hash_equal(hash, set->hashes[i]))
            return problem_set(problem, -EBADMSG,
                               "the file %s came back different from what was written. Trust no "
                               "data to that storage until you know why",
                               basename(file));
    }
    return 0;
}

int fileset_load(const struct fileset *set, struct problem *problem)
{
    int error = 0;
    for (uint64_t i = 0; i < set->shape.files && !error; i++) {
        AUTO_FREE char *file = file_in(set->directory, i);
        error = run_pass(&(struct pass){file, NULL, set->shape.file_bytes, NULL}, problem);
    }
    return error;
}

int fileset_copy(const struct fileset *set, const char *from, const char *to,
                 struct problem *problem)
{
    int error = 0;
    for (uint64_t i = 0; i < set->shape.files && !error; i++) {
        AUTO_FREE char *source = file_in(from, i);
        AUTO_FREE char *copy = file_in(to, i);
        error = run_pass(&(struct pass){source, copy, set->shape.file_bytes + 1, NULL}, problem);
    }
    return error;
}

static int on_each_file(const struct fileset *set, const char *directory, int (*action)(int fd),
                        const char *verb, struct problem *problem)
{
    int error = 0;
    for (uint64_t i = 0; i < set->shape.files && !error; i++) {
        if (interrupted())
            return problem_set(problem, -EINTR, "interrupted");
        AUTO_FREE char *file = file_in(directory, i);
        int fd = open(file, O_RDWR | O_CLOEXEC);
        if (fd < 0 || action(fd))
            error = cannot(verb, file, problem);
        if (fd >= 0)
            close(fd);
    }
    return error;
}

/* These pass only an fsync on to their server. NFS has no need, since it commits at close. */
static bool ignores_syncfs(const char *directory)
{
    struct statfs status;
    if (statfs(directory, &status))
        return true;
    uint32_t type = (uint32_t)status.f_type;
    return type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC || type == FUSE_SUPER_MAGIC ||
           type == V9FS_MAGIC;
}

int fileset_sync(const struct fileset *set, const char *directory, struct problem *problem)
{
    int error = sync_filesystem(directory, problem);
    if (error || !ignores_syncfs(directory))
        return error;
    return on_each_file(set, directory, fsync, "sync", problem);
}

static int evict(int fd)
{
    errno = posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return errno;
}

int fileset_evict(const struct fileset *set, const char *directory, struct problem *problem)
{
    return on_each_file(set, directory, evict, "drop the cache of", problem);
}
