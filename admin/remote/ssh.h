/* SPDX-License-Identifier: BSD-3-Clause */
/* From an ssh:// address to the OpenSSH command that reaches it. */
#ifndef REDOUBT_ADMIN_REMOTE_SSH_H
#define REDOUBT_ADMIN_REMOTE_SSH_H

#include "common/child.h"
#include "ops/role.h"

#define SSH_SCHEME "ssh://"

/*
 * `address` is ssh://[USER@]HOST[:PORT][/PATH]. The path and `role` matter only to an account with
 * a shell: a forced command has its own. Free `command` whatever the result.
 */
int ssh_command(const char *address, const char *const *options, enum role role,
                struct words *command, struct problem *problem);

#endif
