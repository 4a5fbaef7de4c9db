/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of `redoubt scrub`. */
#ifndef REDOUBT_ADMIN_COMMANDS_CMD_SCRUB_H
#define REDOUBT_ADMIN_COMMANDS_CMD_SCRUB_H

#include "admin/cli/command.h"

#include <jansson.h>

/* Puts the report that --json would print into words. */
void scrub_print_report(const json_t *report);

/*
 * Fetches from `replica` what it has of the lost data and map in `damage`, the report's array of
 * that name, puts it back, and counts the blocks and nodes mended. Returns an exit status; that the
 * replica lacks a block is no failure.
 */
int scrub_repair_from(struct invocation *invocation, const char *replica, const json_t *damage,
                      uint64_t *mended);

#endif
