/* SPDX-License-Identifier: BSD-3-Clause */
/* Unix sockets. Each function that makes one returns it, or a negative errno. */
#ifndef REDOUBT_COMMON_UNIX_SOCKET_H
#define REDOUBT_COMMON_UNIX_SOCKET_H

#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

#define UNIX_PATH_BYTES_MAX (sizeof((struct sockaddr_un){0}.sun_path) - 1)

/* -ENAMETOOLONG for a longer path. */
int unix_listen(const char *path);
int unix_connect(const char *path, int type);

/* For the one descriptor that a message brings along. */
union descriptor_room {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

/* In the abstract namespace, where a name ends with the last process that holds it. */
struct abstract_name {
    struct sockaddr_un address;
    socklen_t length;
};

struct abstract_name abstract_name(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* One of type SOCK_STREAM also listens. */
int abstract_bind(const struct abstract_name *name, int type);
/* Unless NULL, `user` gets the listener's user id. -EAGAIN if its queue stays full this long. */
#define ABSTRACT_PATIENCE_S 20
int abstract_connect(const struct abstract_name *name, int type, uid_t *user);

#endif
