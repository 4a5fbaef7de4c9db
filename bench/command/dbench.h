/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs dbench, which replays the file operations of NetBench's clients on a directory. */
#ifndef REDOUBT_BENCH_COMMAND_DBENCH_H
#define REDOUBT_BENCH_COMMAND_DBENCH_H

#include "common/problem.h"

#include <stdbool.h>
#include <stdint.h>

#define DBENCH_SUBDIRECTORY "clients"
#define DBENCH_BYTES_PER_CLIENT ((uint64_t)40 << 20) /* the most that its files take */

struct dbench_result {
    double throughput;       /* bytes per second */
    double response_seconds; /* the mean of all operations */
    double slowest_seconds;
};

/* It warms up for a further fifth of `seconds`. Its files stay, in DBENCH_SUBDIRECTORY. */
int dbench_run(const char *directory, uint64_t clients, uint64_t seconds,
               struct dbench_result *result, struct problem *problem);

/* False unless its output ends with a table of operations and a throughput. */
bool dbench_parse(const char *output, struct dbench_result *result);

#endif
