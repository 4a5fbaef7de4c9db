/* SPDX-License-Identifier: BSD-3-Clause */
/* Scratch servers that take turns at the same jobs, so that a machine's moods hit them alike. */
#ifndef REDOUBT_BENCH_COMMAND_ROUNDS_H
#define REDOUBT_BENCH_COMMAND_ROUNDS_H

#include "bench/command/bench.h"
#include "bench/command/scratch_server.h"
#include "bench/command/traffic.h"

#define CONTESTANTS_MAX (4 * CIPHER_ID_MAX)
#define CONTEST_JOBS_MAX (4 * BENCH_LIST_MAX)

struct contestant {
    const struct cipher *cipher; /* NULL for the unencrypted export */
    bool lz4;
    enum payload payload;
    double stored_ratio; /* filled in: bytes stored for each byte written */
};

/* Of one contestant at one job. */
struct outcome {
    double throughput[ROUNDS_MAX];
    double bytes, cpu_seconds; /* summed over the rounds */
    struct histogram latencies;
};

struct contest {
    const char *title; /* for progress */
    uint64_t size;     /* of each export */
    unsigned rounds;
    double seconds; /* of each run */
    struct contestant contestants[CONTESTANTS_MAX];
    size_t contestant_count;
    /* Done in this order. Reads should come first: random writes scatter a volume's blocks. */
    struct traffic jobs[CONTEST_JOBS_MAX];
    size_t job_count;
    struct outcome *outcomes; /* filled in; to be freed, also after a failure */
};

/* The most that it may take of the disk. */
uint64_t contest_space(const struct contest *contest);

int contest_run(struct bench *bench, struct contest *contest);
struct outcome *contest_outcome(const struct contest *contest, size_t contestant, size_t job);

const char *contestant_name(const struct contestant *contestant);
const char *job_name(const struct traffic *job); /* read, write, random-read or random-write */

#endif
