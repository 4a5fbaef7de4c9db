/* SPDX-License-Identifier: BSD-3-Clause */
/* Who is behind a process on the file server. */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_IDENTIFY_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_IDENTIFY_H

#include <arpa/inet.h>
#include <stdbool.h>
#include <sys/types.h>

/* What could not be learned is empty. */
struct suspect_client {
    pid_t pid;
    char program[32];
    char user[64];
    char address[INET6_ADDRSTRLEN]; /* only for an SMB client */
};

/* Asks the kernel, which takes microseconds: a client may be gone a millisecond after its deed. */
void identify_process(pid_t pid, struct suspect_client *client);

/* Whether it is root running `redoubt restore`, which puts damaged decoys back like any file. */
bool process_is_restore(pid_t pid);

/* Asks Samba, which knows better while the session lasts. `configuration` may be NULL. */
void identify_through_samba(const char *configuration, struct suspect_client *client);

#endif
