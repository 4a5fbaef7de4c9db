/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Memory of an attachment on this host, through which its large requests pass without a copy. The
 * client can change it while a block is sealed or opened, and so spoil that block. It is therefore
 * accepted only from root and from our own user, who could spoil the volume's file as well.
 */
#ifndef REDOUBT_PLUGIN_NBDKIT_CLIENT_MEMORY_H
#define REDOUBT_PLUGIN_NBDKIT_CLIENT_MEMORY_H

#include <stdint.h>

struct client_memory;

/* NULL unless the client of the calling thread's connection may share, and made that segment. */
struct client_memory *client_memory_map(uint32_t segment);
void client_memory_unmap(struct client_memory *memory); /* takes NULL */

/* NULL unless all those bytes are in it. Takes NULL. */
void *client_memory_at(const struct client_memory *memory, uint64_t position, uint32_t length);

#endif
