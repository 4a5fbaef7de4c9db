/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/commands/drill_files.h"

#include "admin/fileserver/guard/fake_files.h"
#include "common/bytes.h"
#include "common/child.h"
#include "store/api/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <libnbd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define ORIGINALS "originals"
#define IMAGE "image"
#define FILE_BYTES_MAX ((size_t)128 << 10)
#define CHUNK_BYTES ((size_t)1 << 20)

uint64_t office_volume_size(const struct office *office)
{
    return (16 + divide_up(office->files, 16)) * CHUNK_BYTES;
}

static int system_error(struct problem *problem, const char *path)
{
    return problem_set(problem, -errno, "cannot use the drill's file %s: %s", path,
                       error_text(-errno));
}

static int run(const char *const *argv, const struct child_job *job, struct problem *problem)
{
    int status = child_run(argv, job, problem);

    return status > 0 ? -EIO : status;
}

static int nbd_error(struct problem *problem)
{
    return problem_set(problem, -EIO, "cannot use the drill's volume: %s", nbd_get_error());
}

static struct nbd_handle *connect_to(const struct office *office, struct problem *problem)
{
    struct nbd_handle *nbd = nbd_create();

    if (nbd && nbd_connect_unix(nbd, office->socket) == 0)
        return nbd;
    nbd_error(problem);
    nbd_close(nbd);
    return NULL;
}

static int disconnect(struct nbd_handle *nbd, int error, struct problem *problem)
{
    if (!error && (nbd_flush(nbd, 0) != 0 || nbd_shutdown(nbd, 0) != 0))
        error = nbd_error(problem);
    nbd_close(nbd);
    return error;
}

static int copy_chunk(struct nbd_handle *nbd, int image, uint64_t offset, bool to_volume,
                      struct problem *problem)
{
    static uint8_t chunk[CHUNK_BYTES];

    if (to_volume) {
        if (pread(image, chunk, CHUNK_BYTES, (off_t)offset) != CHUNK_BYTES)
            return system_error(problem, IMAGE);
        return nbd_pwrite(nbd, chunk, CHUNK_BYTES, offset, 0) == 0 ? 0 : nbd_error(problem);
    }
    if (nbd_pread(nbd, chunk, CHUNK_BYTES, offset, 0) != 0)
        return nbd_error(problem);
    return pwrite(image, chunk, CHUNK_BYTES, (off_t)offset) == CHUNK_BYTES
               ? 0
               : system_error(problem, IMAGE);
}

static int copy_image(const struct office *office, bool to_volume, struct problem *problem)
{
    int image = open(IMAGE, (to_volume ? O_RDONLY : O_WRONLY | O_TRUNC) | O_CLOEXEC);

    if (image < 0)
        return system_error(problem, IMAGE);

    struct nbd_handle *nbd = connect_to(office, problem);
    int error = nbd ? 0 : -EIO;

    for (uint64_t offset = 0; !error && offset < office_volume_size(office); offset += CHUNK_BYTES)
        error = copy_chunk(nbd, image, offset, to_volume, problem);
    close(image);
    return disconnect(nbd, error, problem);
}

int office_move_in(const struct office *office, struct problem *problem)
{
    char text[32];

    if (mkdir(ORIGINALS, 0700) != 0)
        return system_error(problem, ORIGINALS);
    for (unsigned number = 0; number < office->files; number++) {
        snprintf(text, sizeof(text), ORIGINALS "/%u", number);

        int file = open(text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        int error = file < 0 || fake_file_write(file, number % FAKE_FILE_KINDS) != 0
                        ? system_error(problem, text)
                        : 0;

        if (file >= 0)
            close(file);
        if (error)
            return error;
    }
    snprintf(text, sizeof(text), "%uk", (unsigned)(office_volume_size(office) >> 10));

    int error = run(WORDS("mke2fs", "-q", "-t", "ext4", "-b", "4096", "-i", "16384", "-d",
                          ORIGINALS, IMAGE, text),
                    NULL, problem);

    return error ? error : copy_image(office, true, problem);
}

/* Its length, or -1. */
static ssize_t read_file(const char *folder, unsigned number, uint8_t *contents)
{
    char path[64];

    snprintf(path, sizeof(path), "%s/%u", folder, number);

    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? -1 : read(file, contents, FILE_BYTES_MAX);

    if (file >= 0)
        close(file);
    return length;
}

static int scramble_file(struct nbd_handle *nbd, unsigned number, struct problem *problem)
{
    static uint8_t contents[FILE_BYTES_MAX];
    char request[32];
    char *blocks = NULL;
    ssize_t length = read_file(ORIGINALS, number, contents);

    if (length < 0)
        return system_error(problem, ORIGINALS);
    snprintf(request, sizeof(request), "blocks /%u", number);
    arc4random_buf(contents, length);

    int error = run(WORDS("debugfs", "-R", request, IMAGE), &(struct child_job){.output = &blocks},
                    problem);
    char *next = blocks;

    for (uint64_t done = 0; !error && done < (uint64_t)length; done += BLOCK_BYTES) {
        uint64_t block = strtoull(next, &next, 10);

        if (block == 0)
            error = problem_set(problem, -EIO, "debugfs does not tell where file %u lies", number);
        else if (nbd_pwrite(nbd, contents + done, min_u64(BLOCK_BYTES, length - done),
                            block * BLOCK_BYTES, 0) != 0)
            error = nbd_error(problem);
    }
    free(blocks);
    return error;
}

int office_scramble(const struct office *office, unsigned every, struct problem *problem)
{
    struct nbd_handle *nbd = connect_to(office, problem);
    int error = nbd ? 0 : -EIO;

    for (unsigned number = 0; !error && number < office->files; number += every)
        error = scramble_file(nbd, number, problem);
    return disconnect(nbd, error, problem);
}

int office_count_damaged(const struct office *office, struct problem *problem)
{
    static uint8_t original[FILE_BYTES_MAX], found[FILE_BYTES_MAX];
    char folder[] = "found.XXXXXX";
    char request[32];
    int damaged = 0;
    int error =
        mkdtemp(folder) ? copy_image(office, false, problem) : system_error(problem, folder);

    snprintf(request, sizeof(request), "rdump / %s", folder);
    if (!error)
        error = run(WORDS("debugfs", "-R", request, IMAGE), NULL, problem);
    for (unsigned number = 0; !error && number < office->files; number++) {
        ssize_t length = read_file(ORIGINALS, number, original);

        damaged += length < 0 || read_file(folder, number, found) != length ||
                   memcmp(original, found, length) != 0;
    }
    return error ? error : damaged;
}
