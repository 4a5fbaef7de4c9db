/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/systemd_notify.h"
#include "common/unix_socket.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

void notify_ready(void)
{
    static const char message[] = "READY=1";
    const char *name = getenv("NOTIFY_SOCKET");
    if (!name || !name[0])
        return;
    const struct abstract_name abstract = abstract_name("%s", name + 1);
    int fd = name[0] == '@' ? abstract_connect(&abstract, SOCK_DGRAM, NULL)
                            : unix_connect(name, SOCK_DGRAM);
    if (fd < 0)
        return;
    (void)send(fd, message, sizeof message - 1, MSG_NOSIGNAL);
    close(fd);
}
