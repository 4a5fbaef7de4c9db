/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Notices, in fixed memory, a walk that keeps meeting the same pages. An honest volume shows each
 * node once, but seven forged ones can pass for a map of a billion leaves.
 */
#ifndef REDOUBT_STORE_CHECK_LOOP_GUARD_H
#define REDOUBT_STORE_CHECK_LOOP_GUARD_H

#include <stdbool.h>
#include <stdint.h>

#define LOOP_GUARD_SAMPLE_PAGES 512U

struct loop_guard {
    uint64_t key;
    uint64_t sample[LOOP_GUARD_SAMPLE_PAGES];
    uint64_t count;
};

int loop_guard_init(struct loop_guard *loop_guard);

/*
 * Notes a visit. True once there have been thousands of repeats, and about ten times as many as
 * there are different pages, so the walk's length is bounded by what is really stored.
 */
bool loop_guard_trips(struct loop_guard *loop_guard, uint64_t page);

#endif
