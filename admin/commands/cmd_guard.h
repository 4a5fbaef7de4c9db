/* SPDX-License-Identifier: BSD-3-Clause */
/* What the `redoubt guard` commands share. Their first operand is the shared directory. */
#ifndef REDOUBT_ADMIN_COMMANDS_CMD_GUARD_H
#define REDOUBT_ADMIN_COMMANDS_CMD_GUARD_H

#include "admin/cli/command.h"
#include "admin/remote/peer.h"
#include "common/child.h"

extern const struct command_option smb_conf_options[];
extern const struct command_option freeze_options[];

/* The volume that the second operand or --via names, in the fileserver role. An exit status. */
int storage_from_options(struct invocation *invocation, struct peer_options *storage,
                         struct words *ssh_options);

/* Asks for a snapshot, with the filesystem frozen unless --no-freeze was given. */
int snapshot_frozen(const struct invocation *invocation, const struct peer_options *storage,
                    json_t **result, struct problem *problem);

void print_bans(const json_t *list);

#endif
