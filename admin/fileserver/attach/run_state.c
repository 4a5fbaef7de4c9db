/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/run_state.h"

#include "admin/cli/command.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/units.h"
#include "common/unix_socket.h"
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

char *state_root_path(const char *kind, const char *key)
{
    /* Short, since sockets live below it. */
    return text_format("%s/%s-%.16s", root(), kind, hash_names(kind, key).text);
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
    *state = (struct run_state){.directory = state_root_path(kind, key), .fd = -1};
    if (strlen(state->directory) + strlen("/" STATE_SOCKET) > UNIX_PATH_BYTES_MAX)
        return problem_set(
            problem, -ENAMETOOLONG,
            "$REDOUBT_ATTACH_DIR is too long to have sockets below it: %s. Set a shorter one",
            root());
    do
        state->fd = lock_directory(state->directory, mode);
    while (state->fd == -ESTALE);
    if (state->fd < 0)
        return problem_set(problem, state->fd, "cannot use %s: %s", state->directory,
                           error_text(state->fd));
    return 0;
}

void state_unlock(struct run_state *state)
{
    if (state->fd >= 0)
        close(state->fd);
    state->fd = -1;
}

void state_close(struct run_state *state)
{
    state_unlock(state);
    text_free(&state->directory);
}

void state_clear(const struct run_state *state)
{
    DIR *directory = opendir(state->directory);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));)
        (void)unlinkat(dirfd(directory), entry->d_name, entry->d_type == DT_DIR ? AT_REMOVEDIR : 0);
    closedir(directory);
}

void state_remove(struct run_state *state)
{
    state_clear(state);
    (void)rmdir(state->directory);
    state_unlock(state);
}

char *state_path(const struct run_state *state, const char *name)
{
    return text_format("%s/%s", state->directory, name);
}

int state_put(const struct run_state *state, const char *name, const char *value,
              struct problem *problem)
{
    AUTO_FREE char *path = state_path(state, name);
    return file_write(path, value, 0600, problem);
}

char *state_get(const struct run_state *state, const char *name)
{
    return read_fact("%s/%s", state->directory, name);
}

bool state_has(const struct run_state *state, const char *name)
{
    AUTO_FREE char *value = state_get(state, name);
    return value[0];
}

void state_forget(const struct run_state *state, const char *name)
{
    AUTO_FREE char *path = state_path(state, name);
    (void)unlink(path);
}

char *read_fact(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *path = text_vformat(format, arguments);
    va_end(arguments);

    char *text;
    struct problem problem;
    const int error = file_read(path, &text, &problem);
    if (error && error != -ENOENT && error != -ESRCH && error != -ENODEV)
        notice("%s", problem.text);
    return error ? text_copy("") : text;
}
