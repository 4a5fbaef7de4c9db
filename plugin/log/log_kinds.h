/* SPDX-License-Identifier: BSD-3-Clause */
/* The events that the log knows: how many of each it keeps, and how each reads. */
#ifndef REDOUBT_LOG_LOG_KINDS_H
#define REDOUBT_LOG_LOG_KINDS_H

#include <stddef.h>

enum log_traits {
    KIND_WEAKENS = 1,  /* protection, so the snapshotter tells of it at once */
    KIND_REPORTED = 2, /* by a command, through log.record; the others only by the act itself */
    KIND_OF_PEERS = 4, /* also by the far end of a replication */
    KIND_ONCE_A_DAY = 8,
};

struct log_kind {
    const char *event;
    unsigned traits;
    /*
     * How many the kept ring takes within LOG_KEPT_MS, of those that did not fail and of those that
     * did. All shares together fit the ring, so no flood can push out an entry before its time.
     */
    unsigned share, failed_share;
    unsigned per_day; /* of either, so that a share lasts the year; 0 for no limit */
    /* {NAME} stands for a detail. What is in [] is left out unless its details are there. */
    const char *text, *failed_text;
};

const struct log_kind *log_kind_find(const char *event); /* NULL if unknown */
const struct log_kind *log_kind_at(size_t index);        /* NULL past the last */

#endif
