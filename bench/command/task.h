/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs a program out of the terminal's reach, so that we decide what Ctrl-C ends. */
#ifndef REDOUBT_BENCH_COMMAND_TASK_H
#define REDOUBT_BENCH_COMMAND_TASK_H

#include "common/problem.h"

/* What it printed last, on either stream. */
struct task_output {
    char text[4096];
};

/*
 * Both return 0 as soon as it has succeeded, or a negative errno with its last words in `problem`.
 * An interrupt ends a workload and all its processes. A chore, which sets something up or takes it
 * down, is always left to finish.
 */
int task_workload(const char *const *argv, struct task_output *output, struct problem *problem);
int task_chore(const char *const *argv, struct problem *problem);

/* -ENOENT unless it is installed. */
int task_require(const char *program, const char *package, struct problem *problem);

#endif
