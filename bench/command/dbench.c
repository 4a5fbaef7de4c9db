/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/dbench.h"

#include "bench/command/task.h"
#include "common/child.h"
#include "common/heap_text.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define TABLE_RULE "-----\n"
#define THROUGHPUT "\nThroughput "
#define MEGABYTE 1e6 /* as dbench counts */

/* A line is NAME COUNT MEAN MAXIMUM, with times in milliseconds. A blank one ends the table. */
static bool parse_operations(const char *line, struct dbench_result *result)
{
    double operations = 0, total_ms = 0, slowest_ms = 0;
    while (*line == ' ') {
        char *rest;
        const char *name = line + strspn(line, " ");
        double count = strtod(name + strcspn(name, " \n"), &rest);
        double mean_ms = strtod(rest, &rest), maximum_ms = strtod(rest, &rest);
        if (*rest != '\n')
            return false;
        operations += count;
        total_ms += count * mean_ms;
        slowest_ms = maximum_ms > slowest_ms ? maximum_ms : slowest_ms;
        line = rest + 1;
    }
    if (!(operations > 0))
        return false;
    result->response_seconds = total_ms / operations / 1000;
    result->slowest_seconds = slowest_ms / 1000;
    return true;
}

bool dbench_parse(const char *output, struct dbench_result *result)
{
    const char *table = strstr(output, TABLE_RULE);
    const char *total = table ? strstr(table, THROUGHPUT) : NULL;
    if (!total)
        return false;
    result->throughput = strtod(total + strlen(THROUGHPUT), NULL) * MEGABYTE;
    return parse_operations(table + strlen(TABLE_RULE), result);
}

int dbench_run(const char *directory, uint64_t clients, uint64_t seconds,
               struct dbench_result *result, struct problem *problem)
{
    /* A dbench that is stopped early leaves a semaphore, which then goes with this namespace. */
    (void)unshare(CLONE_NEWIPC);
    struct task_output output;
    AUTO_FREE char *limit = text_format("%ju", (uintmax_t)seconds);
    AUTO_FREE char *count = text_format("%ju", (uintmax_t)clients);
    int error = task_workload(
        WORDS("dbench", "--skip-cleanup", "--directory", directory, "--timelimit", limit, count),
        &output, problem);
    if (error || dbench_parse(output.text, result))
        return error;
    return problem_set(problem, -EPROTO,
                       "dbench reported no operations. Give it more --time, and check that it is "
                       "version 4");
}
