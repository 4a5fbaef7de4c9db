/* SPDX-License-Identifier: BSD-3-Clause */
/* The part of --check that finds out whether a policy's replica, hook and files can work. */
#ifndef REDOUBT_ADMIN_COMMANDS_POLICY_PROBE_H
#define REDOUBT_ADMIN_COMMANDS_POLICY_PROBE_H

#include "admin/cli/command.h"
#include "snapshotter/policy/policy.h"

/*
 * For each volume among the operands, which need not exist yet. Sends no event and changes nothing.
 * Prints each fault, and returns the exit status.
 */
int policy_probe(const struct invocation *invocation, const struct policy *policy);

#endif
