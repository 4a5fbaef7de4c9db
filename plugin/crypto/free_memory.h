/* SPDX-License-Identifier: BSD-3-Clause */
/* How much memory this process can take before the kernel kills something. */
#ifndef REDOUBT_CRYPTO_FREE_MEMORY_H
#define REDOUBT_CRYPTO_FREE_MEMORY_H

#include <stdint.h>

/*
 * In bytes: the least that the machine and each enclosing cgroup have to spare, or UINT64_MAX if
 * none says. `root` is the directory that holds proc and sys, "" but in tests.
 */
uint64_t free_memory(const char *root);

#endif
