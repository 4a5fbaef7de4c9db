/* SPDX-License-Identifier: BSD-3-Clause */
/* A Samba of our own, on a network of its own, and smbclient to talk to it. */
#ifndef REDOUBT_BENCH_COMMAND_SMB_H
#define REDOUBT_BENCH_COMMAND_SMB_H

#include "bench/command/network.h"
#include "bench/command/scratch.h"

#include <stdbool.h>
#include <sys/types.h>

struct smb {
    char *directory, *conf;
    struct network network;
    pid_t pid; /* 0 unless it runs */
};

/* It shares the bare disk. `link_rate` is as for network_open. After a failure, call smb_stop. */
int smb_start(struct smb *smb, const struct scratch *scratch, uint64_t link_rate,
              struct problem *problem);
void smb_stop(struct smb *smb); /* takes one that is all zeros */

/* Shares an attachment by its last name, until it is detached. `clamd_socket` may be NULL. */
int smb_share(const struct smb *smb, const char *mountpoint, bool versions,
              const char *clamd_socket, struct problem *problem);

enum smb_direction {
    SMB_PUT,
    SMB_GET
};

/* Copies every file between the directory `local` and the directory `remote` of the share. */
int smb_copy(const struct smb *smb, enum smb_direction direction, const char *local,
             const char *share, const char *remote, struct problem *problem);

#endif
