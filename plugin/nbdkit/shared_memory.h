/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Memory of an attachment on this host, through which its large requests pass without a copy. The
 * client can change it while a block is sealed or opened, and so spoil that block. It is therefore
 * accepted only from root and from our own user, who could spoil the volume's file as well.
 */
#ifndef REDOUBT_PLUGIN_NBDKIT_SHARED_MEMORY_H
#define REDOUBT_PLUGIN_NBDKIT_SHARED_MEMORY_H

#include <stdint.h>

struct shared_memory;

/* NULL unless the client of the calling thread's connection may share, and made that segment. */
struct shared_memory *shared_memory_map(uint32_t segment);
void shared_memory_unmap(struct shared_memory *memory); /* takes NULL */

/* NULL unless all those bytes are in it. Takes NULL. */
void *shared_memory_at(const struct shared_memory *memory, uint64_t position, uint32_t length);

#endif
