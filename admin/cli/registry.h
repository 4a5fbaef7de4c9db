/* SPDX-License-Identifier: BSD-3-Clause */
/* The commands that have registered themselves, and their help. */
#ifndef REDOUBT_ADMIN_CLI_REGISTRY_H
#define REDOUBT_ADMIN_CLI_REGISTRY_H

#include "admin/cli/command.h"

#include <stdio.h>

/* By group, then by name. NULL past the last. */
const struct command *command_at(size_t index);

/* Whether the command's name is `family` and one more word, as "key add" is of "key". */
bool command_in_family(const struct command *command, const char *family);

const char *help_heading(enum command_group group);

/* Lists all commands, or those of one family. */
void help_overview(FILE *out, const char *family);
void help_command(const struct command *command);

#endif
