/* SPDX-License-Identifier: BSD-3-Clause */
/* The state of the machine around a timing. */
#ifndef REDOUBT_BENCH_COMMAND_HOST_H
#define REDOUBT_BENCH_COMMAND_HOST_H

#include <stdint.h>

/* Of all processors since boot, in steps of 10 ms, so with the kernel's workers. NaN if unknown. */
double host_busy_seconds(void);

/*
 * A virtual machine hands idle memory back to its host, and the next touch of it then costs several
 * times as much. This touches so many free bytes, at most half of all, and frees them for reuse.
 */
void host_warm_memory(uint64_t bytes);

#endif
