/* SPDX-License-Identifier: BSD-3-Clause */
/* Unix sockets in the abstract namespace, whose names end with the last process that holds them. */
#ifndef REDOUBT_COMMON_ABSTRACT_SOCKET_H
#define REDOUBT_COMMON_ABSTRACT_SOCKET_H

#include <sys/socket.h>
#include <sys/types.h>
#include <sys/un.h>

struct abstract_name {
    struct sockaddr_un address;
    socklen_t length;
};

struct abstract_name abstract_name(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Each returns a socket or a negative errno. One of type SOCK_STREAM also listens. */
int abstract_bind(const struct abstract_name *name, int type);
/* Unless NULL, `user` gets the listener's user id. -EAGAIN if its queue stays full this long. */
#define ABSTRACT_PATIENCE_S 20
int abstract_connect(const struct abstract_name *name, int type, uid_t *user);

#endif
