/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps a measurement in step with its volume's snapshotter, and sees that this did its work. */
#ifndef REDOUBT_BENCH_COMMAND_PROTECTION_H
#define REDOUBT_BENCH_COMMAND_PROTECTION_H

#include "bench/command/scratch_server.h"

#define DEFAULT_PERIOD_MS 5000 /* of the default policy's fastest schedule */

/* So that the first verdict, like any later one, has a filesystem to compare with. */
int protection_take_baseline(const struct bench_server *server, struct problem *problem);

/* Returns once all that has reached the volume is in a snapshot, and that has its verdict. */
int protection_settle(const struct bench_server *server, uint64_t period_ms,
                      struct problem *problem);

struct protection_tally {
    uint64_t verdicts; /* on the snapshots that still exist after the baseline */
    bool alarm;
    bool by_blocks; /* and not by files */
};

int protection_count(const struct bench_server *server, struct protection_tally *tally,
                     struct problem *problem);

#endif
