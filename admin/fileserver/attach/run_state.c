/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/run_state.h"

#include "common/units.h"
#include "crypto/hash.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_ROOT "/run/redoubt-attach"

struct path path_format(const char *format, ...)
{
    struct path path;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof path.text)
        path.text[0] = '\0';
    return path;
}

struct name_hash hash_names(const char *first, const char *second)
{
    uint8_t digest[HASH_BYTES];
    struct name_hash hash;
    hash_labelled(first, second, strlen(second), digest);
    memcpy(hash.text, format_id(digest).text, sizeof hash.text);
    return hash;
}

static const char *root(void)
{
    const char *chosen = getenv("REDOUBT_ATTACH_DIR");
    return chosen && chosen[0] == '/' ? chosen : DEFAULT_ROOT;
}

struct path state_root_path(const char *kind, const char *key)
{
    /* Short, since sockets live below it. */
    return path_format("%s/%s-%.16s", root(), kind, hash_names(kind, key).text);
}

static int lock_directory(const char *directory, unsigned mode)
{
    if (!(mode & STATE_EXISTING)) {
        if (mkdir(root(), 0755) == 0)
            (void)chmod(root(), 0755);
        if (mkdir(directory, 0700) && errno != EEXIST)
            return -errno;
    }
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    struct stat status;
    int error = 0;
    if (flock(fd, LOCK_EX | (mode & STATE_NO_WAIT ? LOCK_NB : 0)) || fstat(fd, &status))
        error = -errno;
    else if (status.st_nlink == 0)
        error = -ESTALE; /* removed by the one that we waited for */
    else if (status.st_uid != geteuid())
        error = -EPERM;
    if (error)
        close(fd);
    return error ? error : fd;
}

int state_open(const char *kind, const char *key, unsigned mode, struct run_state *state,
               struct problem *problem)
{
    state->directory = state_root_path(kind, key);
    do
        state->fd = lock_directory(state->directory.text, mode);
    while (state->fd == -ESTALE);
    if (state->fd < 0)
        return problem_set(problem, state->fd, "cannot use %s: %s", state->directory.text,
                           error_text(state->fd));
    return 0;
}

void state_close(struct run_state *state)
{
    if (state->fd >= 0)
        close(state->fd);
    state->fd = -1;
}

void state_clear(const struct run_state *state)
{
    DIR *directory = opendir(state->directory.text);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        (void)unlinkat(dirfd(directory), entry->d_name, entry->d_type == DT_DIR ? AT_REMOVEDIR : 0);
    closedir(directory);
}

void state_remove(struct run_state *state)
{
    state_clear(state);
    (void)rmdir(state->directory.text);
    state_close(state);
}

struct path state_path(const struct run_state *state, const char *name)
{
    return path_format("%s/%s", state->directory.text, name);
}

int state_put(const struct run_state *state, const char *name, const char *value,
              struct problem *problem)
{
    return write_short_file(state_path(state, name).text, value, 0600, problem);
}

struct path state_get(const struct run_state *state, const char *name)
{
    return read_short_file(state_path(state, name).text);
}

void state_forget(const struct run_state *state, const char *name)
{
    (void)unlink(state_path(state, name).text);
}

struct path read_short_file(const char *path)
{
    struct path content = {""};
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        if (read(fd, content.text, sizeof content.text - 1) < 0)
            content.text[0] = '\0';
        close(fd);
    }
    return content;
}

int write_short_file(const char *path, const char *text, mode_t mode, struct problem *problem)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    int error = fd < 0 || dprintf(fd, "%s", text) < 0 ? -errno : 0;
    if (fd >= 0)
        close(fd);
    return error ? problem_set(problem, error, "cannot write %s: %s", path, error_text(error)) : 0;
}
