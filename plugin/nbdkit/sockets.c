/* SPDX-License-Identifier: BSD-3-Clause */
#include "nbdkit/sockets.h"

#include <dirent.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/socket.h>

#define SEND_BUFFER_BYTES (2 << 20)

void sockets_search(void (*visit)(int fd, void *context), void *context)
{
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors)
        return;
    for (const struct dirent *entry; (entry = readdir(descriptors));) {
        char *end;
        const long fd = strtol(entry->d_name, &end, 10);
        if (*end == '\0' && fd > 2)
            visit((int)fd, context);
    }
    closedir(descriptors);
}

static bool option_is(int fd, int option, int expected)
{
    int value;
    socklen_t length = sizeof value;
    return getsockopt(fd, SOL_SOCKET, option, &value, &length) == 0 && value == expected;
}

/*
 * TCP sizes its own buffers, but a Unix socket keeps the kernel's default of about 200 KiB. A large
 * reply then goes out in pieces, with client and server waiting for each other in turn.
 */
static void widen(int fd, void *unused)
{
    (void)unused;
    const int bytes = SEND_BUFFER_BYTES;
    if (!option_is(fd, SO_DOMAIN, AF_UNIX) || !option_is(fd, SO_TYPE, SOCK_STREAM))
        return;
    /* Only a privileged server may go beyond net.core.wmem_max. */
    if (setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &bytes, sizeof bytes) != 0)
        (void)setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &bytes, sizeof bytes);
}

void sockets_widen(void)
{
    sockets_search(widen, NULL);
}
