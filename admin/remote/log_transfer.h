/* SPDX-License-Identifier: BSD-3-Clause */
/* The last step of a replication: enters it in the log, and copies the log to the replica. */
#ifndef REDOUBT_ADMIN_REMOTE_LOG_TRANSFER_H
#define REDOUBT_ADMIN_REMOTE_LOG_TRANSFER_H

#include "admin/remote/replicate.h"

struct replication_end {
    const struct peer_options *source, *replica;
    const json_t *report;
    int error;
    const struct problem *problem;
};

/* Either of the job's peers may be NULL. The snapshots matter more, so a failure is only a notice.
 */
void log_replication(const struct replication *job, const struct replication_end *end);

#endif
