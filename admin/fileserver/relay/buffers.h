/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The memory in which a relay's large requests lie. A write stays in the buffer that it arrived in
 * until it is flushed, and a server on this host can map them all, so neither needs a copy.
 * Thread-safe.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_BUFFERS_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_BUFFERS_H

#include "common/problem.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define BUFFER_HEADROOM ((size_t)65536) /* for a header; whole pages on any machine */
#define BUFFER_DATA_BYTES ((size_t)1 << 20)
#define BUFFER_BYTES (BUFFER_HEADROOM + BUFFER_DATA_BYTES)

/* Enough for a full backlog, and for two in each thread of a front. Only those in use take memory.
 */
#define BUFFERS_COUNT 208U

struct buffers;

struct buffers *buffers_new(struct problem *problem);
void buffers_free(struct buffers *buffers); /* takes NULL */

/* Waits until one is free, and returns the start of its data. */
void *buffers_take(struct buffers *buffers);

/* These take any address in a buffer. It is free again once each take and hold is released. */
bool buffers_contain(const struct buffers *buffers, const void *address);
void buffers_hold(struct buffers *buffers, const void *address);
void buffers_release(struct buffers *buffers, const void *address);
uint64_t buffers_position(const struct buffers *buffers, const void *address);

/* Gives the memory of the free ones back to the system. */
void buffers_shrink(struct buffers *buffers);

/* Their System V segment, which besides us only the user of the latest grant can map. */
int buffers_segment(const struct buffers *buffers);
bool buffers_grant(const struct buffers *buffers, uid_t user);

#endif
