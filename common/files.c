/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/files.h"

#include "common/bytes.h"
#include "common/heap_text.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Until the end, since the kernel's files do not tell their size. */
static int read_all(int fd, char **text)
{
    for (size_t length = 0, room = 0; length <= FILE_READ_MAX;) {
        if (length == room) {
            room = 2 * room + 4096;
            char *larger = realloc(*text, room);
            if (!larger)
                return -ENOMEM;
            *text = larger;
        }
        const ssize_t got = TEMP_FAILURE_RETRY(read(fd, *text + length, room - length));
        if (got < 0)
            return -errno;
        if (got == 0) {
            (*text)[length] = '\0';
            return strlen(*text) == length ? 0 : -EILSEQ;
        }
        length += (size_t)got;
    }
    return -EFBIG;
}

int file_read(const char *path, char **text, struct problem *problem)
{
    *text = NULL;
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    const int error = fd < 0 ? -errno : read_all(fd, text);
    if (fd >= 0)
        close(fd);
    if (!error)
        return 0;
    text_free(text);
    return problem_set(problem, error, "cannot read %s: %s", path, error_text(error));
}

int file_write(const char *path, const char *text, mode_t mode, struct problem *problem)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    int error = fd < 0 || dprintf(fd, "%s", text) < 0 ? -errno : 0;
    if (fd >= 0)
        close(fd);
    return error ? problem_set(problem, error, "cannot write %s: %s", path, error_text(error)) : 0;
}

void file_tail(int fd, char *text, size_t size)
{
    const off_t end = lseek(fd, 0, SEEK_END);
    ssize_t length = end < 0 ? 0 : pread(fd, text, size - 1, (off_t)excess(end, size - 1));
    while (length > 0 && strchr(" \r\n", text[length - 1]))
        length--;
    text[length > 0 ? length : 0] = '\0';
}

void file_last_line(int fd, char *line, size_t size)
{
    file_tail(fd, line, size);
    const char *newline = strrchr(line, '\n');
    if (newline)
        memmove(line, newline + 1, strlen(newline + 1) + 1);
}

int sync_directory_of(const char *path)
{
    AUTO_FREE char *copy = text_copy(path);
    int directory = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return -errno;
    int error = fsync(directory) == 0 || errno == EINVAL ? 0 : -errno;
    close(directory);
    return error;
}

int draft_open(struct draft *draft, const char *target, mode_t mode)
{
    *draft = (struct draft){
        .path = text_format("%s.%08x", target, arc4random()), .target = target, .mode = mode};
    const int fd = open(draft->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        mode == DRAFT_USUAL_MODE ? 0666 : 0600);
    if (fd < 0) {
        const int error = -errno;
        text_free(&draft->path);
        return error;
    }
    draft->out = fdopen(fd, "w");
    if (draft->out)
        return 0;
    close(fd);
    draft_discard(draft);
    return -ENOMEM;
}

static int finish_writing(struct draft *draft, enum draft_syncing syncing)
{
    const int fd = fileno(draft->out);
    int error = ferror(draft->out) ? -EIO : 0;
    if (fflush(draft->out) || (draft->mode != DRAFT_USUAL_MODE && fchmod(fd, draft->mode)) ||
        (syncing == DRAFT_DURABLE && fsync(fd)))
        error = -errno;
    if (fclose(draft->out) && !error)
        error = -errno;
    draft->out = NULL;
    return error;
}

int draft_commit(struct draft *draft, enum draft_syncing syncing)
{
    int error = finish_writing(draft, syncing);
    if (!error && rename(draft->path, draft->target))
        error = -errno;
    if (error) {
        draft_discard(draft);
        return error;
    }
    text_free(&draft->path);
    error = syncing == DRAFT_DURABLE ? sync_directory_of(draft->target) : 0;
    return error == -EACCES ? 0 : error; /* a directory that we may write to, but not read */
}

void draft_discard(struct draft *draft)
{
    if (draft->out)
        (void)fclose(draft->out);
    (void)unlink(draft->path);
    text_free(&draft->path);
}
