/* SPDX-License-Identifier: BSD-3-Clause */
/* Where the store's layers report what goes wrong in the background of a request. */
#ifndef REDOUBT_STORE_REPORTER_H
#define REDOUBT_STORE_REPORTER_H

#include <stdatomic.h>
#include <stdint.h>

struct reporter {
    void (*log)(void *context, const char *message);
    void *context;
    _Atomic uint64_t damage_count;
};

void report(struct reporter *reporter, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Reports it and counts it towards the volume's health. */
void report_damage(struct reporter *reporter, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
