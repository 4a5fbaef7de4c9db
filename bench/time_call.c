/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Usage: time_call VOL OPERATION JSON
 * Prints how many seconds a server takes over one operation. Timing the command instead would add
 * the start of a process to both sides of a ratio, and flatter it.
 */
#include "bench/command/statistics.h"
#include "control/client.h"

#include <stdio.h>
#include <stdlib.h>

static int time_call(struct control *control, const char *operation, const char *arguments,
                     struct problem *problem)
{
    /* The first call also connects. */
    int error = control_call(control, "status", NULL, NULL, problem);
    const double start = monotonic_seconds();
    if (!error)
        error = control_call(control, operation, json_loads(arguments, 0, NULL), NULL, problem);
    if (!error)
        printf("%.6f\n", monotonic_seconds() - start);
    return error;
}

int main(int argc, char **argv)
{
    struct problem problem = {"usage: time_call VOL OPERATION JSON"};
    struct control *control =
        argc == 4 ? control_new(argv[1], &(struct control_options){.served_only = true}) : NULL;
    const bool failed = !control || time_call(control, argv[2], argv[3], &problem) != 0;
    if (failed)
        (void)fprintf(stderr, "%s\n", problem.text);
    control_close(control, NULL);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
