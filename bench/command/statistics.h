/* SPDX-License-Identifier: BSD-3-Clause */
/* Summaries of measurements. What cannot be known from too few values is NaN. */
#ifndef REDOUBT_BENCH_COMMAND_STATISTICS_H
#define REDOUBT_BENCH_COMMAND_STATISTICS_H

#include <stddef.h>
#include <stdint.h>

#define ROUNDS_MAX 100

struct summary {
    double mean, median, minimum, maximum;
    double deviation; /* of a sample: divided by n - 1 */
};

struct summary summarize(const double *values, size_t count);
double geometric_mean(const double *values, size_t count);

/* The extra time for the same work, from two sets of speeds: 0.25 takes a quarter longer. */
double overhead_of(const double *speeds, const double *reference, size_t count);

/* Any number of durations, to within 1%, in constant space. Start it as {0}. */
#define HISTOGRAM_STEPS 64 /* per doubling */
#define HISTOGRAM_BUCKETS (36 * HISTOGRAM_STEPS)

struct histogram {
    uint64_t total;
    uint64_t counts[HISTOGRAM_BUCKETS];
};

void histogram_add(struct histogram *histogram, double seconds);
void histogram_merge(struct histogram *into, const struct histogram *from);
double histogram_percentile(const struct histogram *histogram, double percent); /* nearest rank */

double monotonic_seconds(void);

#endif
