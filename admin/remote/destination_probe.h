/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether replication to a destination could work, found out without making a replica. */
#ifndef REDOUBT_ADMIN_REMOTE_DESTINATION_PROBE_H
#define REDOUBT_ADMIN_REMOTE_DESTINATION_PROBE_H

#include "admin/remote/replicate.h"

/*
 * Of `job` it uses the two peers, the address and `to_bucket`. A bucket gets a locked byte. The
 * source may be NULL, which leaves open whose replica is there, and whether its disk was mounted
 * before.
 */
int destination_probe(const struct replication *job, struct problem *problem);

#endif
