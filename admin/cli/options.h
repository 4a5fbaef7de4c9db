/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads a command line against a command's declarations. */
#ifndef REDOUBT_ADMIN_CLI_OPTIONS_H
#define REDOUBT_ADMIN_CLI_OPTIONS_H

#include "admin/cli/command.h"

/* Every option that the command takes, the common ones last. NULL past the end. */
const struct command_option *command_option_at(const struct command *command, size_t index);

/* Fills an invocation that has only its command. Returns an exit status; free it either way. */
int invocation_parse(struct invocation *invocation, int argc, char **argv);
void invocation_free(struct invocation *invocation);

#endif
