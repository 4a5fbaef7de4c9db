/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds what is sure to fail in a shell command, without running it. */
#ifndef REDOUBT_SNAPSHOTTER_POLICY_SHELL_CHECK_H
#define REDOUBT_SNAPSHOTTER_POLICY_SHELL_CHECK_H

#include "common/problem.h"

/*
 * Checks its syntax and, as far as it is a plain list of commands, that this user can run their
 * programs and write to the files that they redirect to.
 */
int shell_check(const char *command, struct problem *problem);

/* Whether this user could write to that file, or make it. */
int writable_check(const char *path, struct problem *problem);

#endif
