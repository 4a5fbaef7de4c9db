/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How entries travel. The replica says where each chain that it has ends, the source picks what
 * follows, and the replica appends that to rings of its own. It replaces no entry before its time,
 * whatever the sender says or sends. All that either side hears is untrusted.
 */
#ifndef REDOUBT_LOG_LOG_COPIES_H
#define REDOUBT_LOG_LOG_COPIES_H

#include "log/log_area.h"

/* With RINGS_COPIED loaded: {"log": its origin, "chains": [[origin, recent, index, hash], ...]}. */
json_t *log_describe_ends(const struct log_area *area);

/*
 * With all rings loaded. Adds to `entries` what a replica with those ends lacks, the kept ones
 * first. True if the replica has a kept entry of this log that this log has not.
 */
bool log_pick_for_replica(const struct log_area *area, const json_t *ends, json_t *entries);

enum log_receipt {
    COPY_TAKEN,
    COPY_KNOWN,
    COPY_MALFORMED,
    COPY_NO_ROOM,
    COPY_NO_ROOM_FOR_RECENT,
};

/* With RINGS_COPIED loaded: takes one of those entries. Commit after LOG_BATCH_MAX at most. */
enum log_receipt log_take_copy(struct log_area *area, const char *text);

#endif
