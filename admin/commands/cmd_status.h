/* SPDX-License-Identifier: BSD-3-Clause */
/* The part of `redoubt status` that monitoring uses, in status_check.c. */
#ifndef REDOUBT_ADMIN_COMMANDS_CMD_STATUS_H
#define REDOUBT_ADMIN_COMMANDS_CMD_STATUS_H

#include "admin/cli/command.h"

extern const struct command_option status_check_options[];

/* Runs in place of the report when --check is given. Returns the exit status. */
int status_check(struct invocation *invocation);

/* To a monitoring system, the status of a usage error would mean critical. */
int status_refused(char **words, int status);

#endif
