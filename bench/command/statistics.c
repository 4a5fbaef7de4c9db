/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define HISTOGRAM_LEAST_SECONDS 1e-8

static int compare_reals(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

struct summary summarize(const double *values, size_t count)
{
    struct summary summary = {NAN, NAN, NAN, NAN, NAN};
    double *sorted = count ? calloc(count, sizeof *sorted) : NULL;
    if (!sorted)
        return summary;
    memcpy(sorted, values, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_reals);
    summary.minimum = sorted[0];
    summary.maximum = sorted[count - 1];
    summary.median = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
    free(sorted);

    double sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        sum += values[i];
    summary.mean = sum / (double)count;
    for (size_t i = 0; i < count; i++)
        squares += (values[i] - summary.mean) * (values[i] - summary.mean);
    if (count > 1)
        summary.deviation = sqrt(squares / (double)(count - 1));
    return summary;
}

double geometric_mean(const double *values, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += log(values[i]);
    return count ? exp(sum / (double)count) : NAN;
}

double overhead_of(const double *speeds, const double *reference, size_t count)
{
    return summarize(reference, count).median / summarize(speeds, count).median - 1;
}

void histogram_add(struct histogram *histogram, double seconds)
{
    double place = log2(fmax(seconds / HISTOGRAM_LEAST_SECONDS, 1)) * HISTOGRAM_STEPS;
    histogram->counts[(size_t)fmin(place, HISTOGRAM_BUCKETS - 1)]++;
    histogram->total++;
}

void histogram_merge(struct histogram *into, const struct histogram *from)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        into->counts[i] += from->counts[i];
    into->total += from->total;
}

double histogram_percentile(const struct histogram *histogram, double percent)
{
    double rank = fmax(ceil((double)histogram->total * percent / 100), 1), seen = 0;
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        seen += histogram->counts[i];
        if (seen >= rank)
            return HISTOGRAM_LEAST_SECONDS * exp2(((double)i + 0.5) / HISTOGRAM_STEPS);
    }
    return NAN;
}

double monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
