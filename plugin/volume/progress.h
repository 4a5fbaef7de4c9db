/* SPDX-License-Identifier: BSD-3-Clause */
/* How a long job says where it is, and learns that nobody waits for it any more. */
#ifndef REDOUBT_VOLUME_PROGRESS_H
#define REDOUBT_VOLUME_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

struct progress {
    void *context;
    /* Called often, so it must be cheap. False stops the job, which then fails with -EINTR. */
    bool (*report)(void *context, uint64_t done_bytes, uint64_t total_bytes);
};

/* `progress` may be NULL. */
static inline bool progress_report(const struct progress *progress, uint64_t done, uint64_t total)
{
    return !progress ||
           progress->report(progress->context, total && done > total ? total : done, total);
}

#endif
