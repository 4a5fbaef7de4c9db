/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A server on its file server's host is how that host gets rid of dirty pages. It must go on when
 * memory is short: not wait for the writeback that it serves, and not be the one that is killed.
 * Both take CAP_SYS_RESOURCE, and without it nothing changes.
 */
#ifndef REDOUBT_COMMON_WRITEBACK_H
#define REDOUBT_COMMON_WRITEBACK_H

#include <stdbool.h>
#include <sys/types.h>

/* Whether this thread has the capability. */
bool writeback_may_protect(void);

/* For the calling thread, and all threads and processes that it starts afterwards. */
void writeback_become_flusher(void);

/* For the process and its later children. A child of the same user can be exposed again. */
void writeback_shield_from_oom(void);
void writeback_expose_to_oom(pid_t child);

/* Programs that the calling thread runs do not get the capability, unless as root. */
void writeback_withhold_capability(void);

/* It also overrides quotas and limits, so all but root give it up. Call before threads start. */
void writeback_drop_capability(void);

#endif
