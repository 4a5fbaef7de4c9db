/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether a log is still as it was written. */
#ifndef REDOUBT_LOG_LOG_FAULTS_H
#define REDOUBT_LOG_LOG_FAULTS_H

#include "log/log_area.h"

/* Names a kept entry from outside the log, where the volume's key guards it. Zeros for none. */
struct log_pin {
    uint64_t end; /* its position, plus one */
    uint64_t hash[2];
};

struct log_pin log_pin_of(const struct log_slot *slot);

/*
 * An array of texts, for the rings that are loaded. It leaves out a fault if the first sound entry
 * after it was written before `since_ms`.
 */
json_t *log_faults(const struct log_area *area, const struct log_pin *pin, uint64_t since_ms);

/* The two faults that come last in that array, and that an append can cover over. */
bool log_breaks_pin(const struct log_area *area, const struct log_pin *pin);
bool log_head_is_lost(const struct log_area *area);

#endif
