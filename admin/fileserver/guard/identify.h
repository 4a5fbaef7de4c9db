/* SPDX-License-Identifier: BSD-3-Clause */
/* Who is behind a process on the file server. */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_IDENTIFY_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_IDENTIFY_H

#include <arpa/inet.h>
#include <sys/types.h>

/* What could not be learned is empty. */
struct culprit {
    pid_t pid;
    char program[32];
    char user[64];
    char address[INET6_ADDRSTRLEN]; /* only for an SMB client */
};

/* Asks the kernel, which takes microseconds: a client may be gone a millisecond after its deed. */
void culprit_glimpse(pid_t pid, struct culprit *culprit);

/* Asks Samba, which knows better while the session lasts. `configuration` may be NULL. */
void culprit_ask_samba(const char *configuration, struct culprit *culprit);

#endif
