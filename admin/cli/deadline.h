/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * For the commands that are asked whether a volume is well, which must answer even when its server,
 * its disk or Ceph does not. They can wait in many places, so a thread gives the answer instead.
 */
#ifndef REDOUBT_ADMIN_CLI_DEADLINE_H
#define REDOUBT_ADMIN_CLI_DEADLINE_H

#include "admin/cli/command.h"

/* Prints the answer, and returns the exit status. */
typedef int deadline_answer(const struct invocation *invocation, const char *reason);

/*
 * Unless deadline_met comes within 25 s, calls `answer` and ends the process. Print no result and
 * change nothing in between. NULL fails with the reason.
 */
void deadline_start(const struct invocation *invocation, deadline_answer *answer);
void deadline_met(void);

#endif
