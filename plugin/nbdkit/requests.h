/* SPDX-License-Identifier: BSD-3-Clause */
/* nbdkit's data callbacks: the one place where the store's errors become those of NBD. */
#ifndef REDOUBT_NBDKIT_REQUESTS_H
#define REDOUBT_NBDKIT_REQUESTS_H

#include "nbdkit/nbdkit_api.h"

int request_read(void *connection, void *buffer, uint32_t count, uint64_t offset, uint32_t flags);
int request_write(void *connection, const void *buffer, uint32_t count, uint64_t offset,
                  uint32_t flags);
/* Also for trim. It always leaves holes, so it is always fast. */
int request_zero(void *connection, uint32_t count, uint64_t offset, uint32_t flags);
int request_flush(void *connection, uint32_t flags);
int request_extents(void *connection, uint32_t count, uint64_t offset, uint32_t flags,
                    struct nbdkit_extents *extents);

#endif
