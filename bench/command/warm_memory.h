/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A virtual machine hands free memory back to its host within seconds, and the next touch of it
 * then costs many times as much. So we hold touched memory, and during a timing free it just as
 * fast as others take memory. The kernel hands out first what was freed last.
 */
#ifndef REDOUBT_BENCH_COMMAND_WARM_MEMORY_H
#define REDOUBT_BENCH_COMMAND_WARM_MEMORY_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

struct warm_memory {
    uint8_t *start;
    uint64_t bytes;
    pthread_t feeder;
    atomic_bool feeding;
};

/*
 * Ask for more than is needed: the kernel keeps up to a GiB or so in each processor's own lists. It
 * takes at most half of what is free. Without memory or threads, all of these do nothing.
 */
void warm_memory_open(struct warm_memory *warm, uint64_t bytes);
void warm_memory_close(struct warm_memory *warm);

/* Takes back what was freed. That is quickest right after others have let go of it. */
void warm_memory_gather(const struct warm_memory *warm);

/* Around a timing. */
void warm_memory_start_feeding(struct warm_memory *warm);
void warm_memory_stop_feeding(struct warm_memory *warm);

#endif
