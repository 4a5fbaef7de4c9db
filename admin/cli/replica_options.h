/* SPDX-License-Identifier: BSD-3-Clause */
/* Options that the commands of replication share. */
#ifndef REDOUBT_ADMIN_CLI_REPLICA_OPTIONS_H
#define REDOUBT_ADMIN_CLI_REPLICA_OPTIONS_H

#include "admin/cli/command.h"
#include "admin/remote/peer.h"
#include "common/child.h"

/* --lock, --keep and --capacity: a replica's own terms. */
extern const struct command_option terms_options[];
struct terms terms_from_options(const struct invocation *invocation);
uint64_t max_lag_from_options(const struct invocation *invocation); /* 0 if it is not given */

/* --via, --ssh-option and --timeout. */
extern const struct command_option link_options[];

/* --credentials and --allow-http. The second also reads --limit and --object-size. */
extern const struct command_option bucket_access_options[];
struct bucket_options bucket_from_options(const struct invocation *invocation);

/* For `address`, with the link options and the command's terminal. Free `ssh_options` afterwards.
 */
struct peer_options peer_from_options(struct invocation *invocation, const char *address,
                                      struct words *ssh_options);

/* Prints the problem, and returns the status to exit with. */
int fail_with(int error, const struct problem *problem);

/* Prints "VERB NAME" for each name in the array. */
void print_names(const char *verb, const json_t *names);

#endif
