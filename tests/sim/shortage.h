/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A shortage of memory. The linker sends Redoubt's calls of malloc, calloc, aligned_alloc,
 * reallocarray and mmap here, and makes its usleep return at once. For one thread only.
 */
#ifndef REDOUBT_TESTS_SIM_SHORTAGE_H
#define REDOUBT_TESTS_SIM_SHORTAGE_H

#include <stdint.h>

/* After `spared` more allocations, `refused` in a row fail. */
void shortage_begin(uint64_t spared, uint64_t refused);
void shortage_end(void);

/* How many have failed since it began; 0 after its end. */
uint64_t shortage_refusals(void);

#endif
