/* SPDX-License-Identifier: BSD-3-Clause */
/* A policy as commands meet it: named by --policy, and explained by --check. */
#ifndef REDOUBT_ADMIN_COMMANDS_POLICY_REPORT_H
#define REDOUBT_ADMIN_COMMANDS_POLICY_REPORT_H

#include "admin/cli/command.h"
#include "snapshotter/policy/policy.h"

/* Both return an exit status. Without --policy, it is the default one. */
int policy_from_option(const struct invocation *invocation, struct policy *policy);
int policy_report(const struct invocation *invocation, const struct policy *policy);

/* What `redoubt serve --check` does in place of serving. */
int serve_policy_check(struct invocation *invocation);

#endif
