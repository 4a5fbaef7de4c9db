/* SPDX-License-Identifier: BSD-3-Clause */
/* From outcomes to the tables of `redoubt bench ciphers`. */
#ifndef REDOUBT_BENCH_COMMAND_TABLES_H
#define REDOUBT_BENCH_COMMAND_TABLES_H

#include "bench/command/advice.h"
#include "bench/command/rounds.h"

/* clang-format off */
#define OUTCOME_COLUMNS                                                                            \
    {"throughput", "Throughput", UNIT_BYTES_PER_SECOND, false},                                    \
    {"throughput_min", "Slowest run", UNIT_BYTES_PER_SECOND, true},                              \
    {"throughput_max", "Fastest run", UNIT_BYTES_PER_SECOND, true},                              \
    {"latency_median_seconds", "Latency", UNIT_SECONDS, false},                                    \
    {"latency_p99_seconds", "99th pct", UNIT_SECONDS, false},                                      \
    {"cpu_seconds_per_gib", "CPU/GiB", UNIT_SECONDS, false}
/* clang-format on */

void put_cipher(json_t *row, const struct cipher *cipher); /* NULL for the unencrypted export */
void put_outcome(json_t *row, const struct outcome *outcome, unsigned round_count);
/* Null without a reference. */
void put_overhead(json_t *row, const char *key, const struct outcome *outcome,
                  const struct outcome *reference, unsigned round_count);
void chart_throughput(json_t *table, enum chart_kind kind, const char *label, const char *series);

/* In these, the entrants include the unencrypted export, and `none` if it is available. */

void add_job_tables(json_t *report, const struct rounds *rounds);
void add_request_size_tables(json_t *report, const struct rounds *rounds);
void add_connections_tables(json_t *report, const struct rounds *rounds);
/* Ranks them over all jobs, and recommends one. The default cipher is among them too. */
void add_overall_table(json_t *report, const struct rounds *rounds);

/* Here each entrant with lz4 follows its twin without. */
void add_lz4_tables(json_t *report, const struct rounds *rounds);

#endif
