/* SPDX-License-Identifier: BSD-3-Clause */
/* Files in memory whose size cannot change, so that a process can safely map another's. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_SHARED_MEMORY_H
#define REDOUBT_SNAPSHOTTER_FILES_SHARED_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

int shared_memory_new(const char *name, size_t size); /* a descriptor or a negative errno */
bool shared_memory_has_size(int fd, size_t size);

#endif
