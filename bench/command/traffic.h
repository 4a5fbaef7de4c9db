/* SPDX-License-Identifier: BSD-3-Clause */
/* Timed NBD requests to a scratch server, from a thread for each connection. */
#ifndef REDOUBT_BENCH_COMMAND_TRAFFIC_H
#define REDOUBT_BENCH_COMMAND_TRAFFIC_H

#include "bench/command/payload.h"
#include "bench/command/statistics.h"
#include "common/problem.h"

#include <stdbool.h>

#define CONNECTIONS_MAX 16
#define DEPTH_MAX 16

struct traffic {
    bool writes, random;
    bool skips_flush; /* else writes are timed through a final flush */
    uint32_t request_bytes;
    unsigned connections;
    unsigned depth; /* requests in flight on each connection */
};

/* Connections stay open between runs, so that none pays for the server's new threads. */
struct traffic_source {
    struct nbd_handle *handles[CONNECTIONS_MAX];
    uint64_t size;
    enum payload payload;
};

struct traffic_result {
    uint64_t bytes;
    double seconds;
};

/* Close it after a failure too. */
int traffic_connect(struct traffic_source *source, const char *uri, unsigned connections,
                    enum payload payload, struct problem *problem);
void traffic_close(struct traffic_source *source);

/*
 * Sends requests for `seconds`, at least one, and waits for their answers. Writes also end once
 * they have covered the export: a cache would swallow a second pass. The last reads are compared
 * with the payload, off the clock. `latencies` is added to, and may be NULL. A failure closes
 * `source`.
 */
int traffic_run(struct traffic_source *source, const struct traffic *traffic, double seconds,
                struct traffic_result *result, struct histogram *latencies,
                struct problem *problem);

/* Where `index` lands in the order of 0 to count - 1 that `seed` picks. */
uint64_t shuffled_place(uint64_t index, uint64_t count, uint64_t seed);

#endif
