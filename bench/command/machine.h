/* SPDX-License-Identifier: BSD-3-Clause */
/* What a reader needs to know of the machine behind a report. Nothing in it names the host. */
#ifndef REDOUBT_BENCH_COMMAND_MACHINE_H
#define REDOUBT_BENCH_COMMAND_MACHINE_H

#include <jansson.h>

/* `directory` is where the scratch volumes are. A fact that cannot be found is left out. */
json_t *machine_describe(const char *directory);

/* Of all processors since boot, in steps of 10 ms, so with the kernel's workers. NaN if unknown. */
double machine_busy_seconds(void);

#endif
