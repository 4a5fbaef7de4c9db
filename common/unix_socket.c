/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/unix_socket.h"

#include <errno.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct abstract_name abstract_name(const char *format, ...)
{
    struct abstract_name name = {.address.sun_family = AF_UNIX};
    char *text = name.address.sun_path + 1;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof name.address.sun_path - 1, format, arguments);
    va_end(arguments);
    name.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(text));
    return name;
}

static int give_up(int fd)
{
    const int error = -errno;
    if (fd >= 0)
        close(fd);
    return error;
}

static int bind_to(const struct sockaddr_un *address, socklen_t length, int type)
{
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (const struct sockaddr *)address, length) != 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) != 0))
        return give_up(fd);
    return fd;
}

static int address_of(const char *path, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    if (strlen(path) > UNIX_PATH_BYTES_MAX)
        return -ENAMETOOLONG;
    memcpy(address->sun_path, path, strlen(path));
    return 0;
}

int unix_listen(const char *path)
{
    struct sockaddr_un address;
    return address_of(path, &address) ?: bind_to(&address, sizeof address, SOCK_STREAM);
}

int unix_connect(const char *path, int type)
{
    struct sockaddr_un address;
    const int error = address_of(path, &address);
    if (error)
        return error;
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    return fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) ? give_up(fd) : fd;
}

int abstract_bind(const struct abstract_name *name, int type)
{
    return bind_to(&name->address, name->length, type);
}

int abstract_connect(const struct abstract_name *name, int type, uid_t *user)
{
    struct ucred peer;
    socklen_t length = sizeof peer;
    const struct timeval patience = {.tv_sec = ABSTRACT_PATIENCE_S};
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) != 0 ||
        TEMP_FAILURE_RETRY(connect(fd, (const struct sockaddr *)&name->address, name->length)) ||
        (user && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0))
        return give_up(fd);
    if (user)
        *user = peer.uid;
    return fd;
}
