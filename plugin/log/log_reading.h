/* SPDX-License-Identifier: BSD-3-Clause */
/* A whole log, in order. */
#ifndef REDOUBT_LOG_LOG_READING_H
#define REDOUBT_LOG_LOG_READING_H

#include "log/log_area.h"

/* Start it as {.area = area}, with all rings loaded. */
struct log_reading {
    const struct log_area *area;
    uint64_t done[RING_COUNT];
};

/* The next entry from `since_ms` on, as `redoubt log --json` shows it; NULL after the last. */
json_t *log_read_next(struct log_reading *reading, uint64_t since_ms);

#endif
