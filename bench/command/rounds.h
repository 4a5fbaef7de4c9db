/* SPDX-License-Identifier: BSD-3-Clause */
/* Scratch servers that take turns at the same jobs, so that a machine's moods hit them alike. */
#ifndef REDOUBT_BENCH_COMMAND_ROUNDS_H
#define REDOUBT_BENCH_COMMAND_ROUNDS_H

#include "bench/command/bench.h"
#include "bench/command/scratch_server.h"
#include "bench/command/traffic.h"

#define ENTRANTS_MAX (4 * CIPHER_ID_MAX)
#define ROUNDS_JOBS_MAX (4 * BENCH_LIST_MAX)

struct entrant {
    const struct cipher *cipher; /* NULL for the unencrypted export */
    bool lz4;
    enum payload payload;
    double stored_ratio; /* filled in: bytes stored for each byte written */
};

/* Of one entrant at one job. */
struct outcome {
    double throughput[ROUNDS_MAX];
    double bytes, cpu_seconds; /* summed over the rounds */
    struct histogram latencies;
};

struct rounds {
    const char *title; /* for progress */
    uint64_t size;     /* of each export */
    unsigned round_count;
    double seconds; /* of each run */
    struct entrant entrants[ENTRANTS_MAX];
    size_t entrant_count;
    /* Done in this order. Reads should come first: random writes scatter a volume's blocks. */
    struct traffic jobs[ROUNDS_JOBS_MAX];
    size_t job_count;
    struct outcome *outcomes; /* filled in; to be freed, also after a failure */
};

/* The most that it may take of the disk. */
uint64_t rounds_space(const struct rounds *rounds);

int rounds_run(struct bench *bench, struct rounds *rounds);
struct outcome *rounds_outcome(const struct rounds *rounds, size_t entrant, size_t job);

const char *entrant_name(const struct entrant *entrant);
const char *job_name(const struct traffic *job); /* read, write, random-read or random-write */

#endif
