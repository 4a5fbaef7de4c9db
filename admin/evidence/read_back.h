/* SPDX-License-Identifier: BSD-3-Clause */
/* Reads one of a replica's snapshots: the replica gives excerpts, and the volume opens them. */
#ifndef REDOUBT_ADMIN_EVIDENCE_READ_BACK_H
#define REDOUBT_ADMIN_EVIDENCE_READ_BACK_H

#include "admin/remote/inventory.h"

struct read_back {
    struct peer *volume;  /* on this machine, with the key */
    struct peer *replica; /* may be the same */
    const struct listed *snapshot;
    uint64_t bytes_max;
    uint64_t began_ms, limit_ms; /* no limit with 0 */
    uint64_t rate;               /* bytes a second; 0 for no limit */

    uint64_t bytes;  /* that have come from the replica */
    uint64_t blocks; /* of data among them */
    /* From the latest excerpt, and so vouched for by the key. */
    uint64_t size, data_near;
    int64_t time_ms;
};

/*
 * Writes the bytes to `output`, unless that is negative. -EBADMSG if the replica is damaged there,
 * and -EDQUOT once either side has had enough.
 */
int read_back(struct read_back *reader, uint64_t offset, uint64_t length, int output,
              struct problem *problem);

#endif
