/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A bounded, evenly spread sample of the extents in which two snapshots differ, taken in one pass.
 * The changes are cut into windows of equal cost, and every n-th window is kept whole, because
 * where a file begins and ends only shows among neighbouring blocks.
 */
#ifndef REDOUBT_VOLUME_DIFF_SAMPLE_H
#define REDOUBT_VOLUME_DIFF_SAMPLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SAMPLE_WINDOWS 24
#define SAMPLE_WINDOW_BYTES ((uint64_t)1 << 20)
#define SAMPLE_EXTENT_COST ((uint64_t)32 << 10) /* the least that reading an extent is worth */
#define SAMPLE_EXTENTS_MAX (SAMPLE_WINDOWS * (SAMPLE_WINDOW_BYTES / SAMPLE_EXTENT_COST + 1))

struct sampled_extent {
    uint64_t offset;
    uint64_t length;
    uint64_t lead; /* changed bytes just before it that were passed over */
    bool cut;      /* the change goes on after it */
};

struct sample {
    struct sampled_extent extents[SAMPLE_EXTENTS_MAX];
    size_t count;
    uint64_t written_bytes; /* in all the extents, sampled or not */
};

struct sampler {
    struct sample sample;
    uint64_t windows[SAMPLE_EXTENTS_MAX]; /* which each extent belongs to */
    uint64_t cost;
    unsigned thinnings;
    uint64_t pending_offset, pending_length;
};

/* Start from a zeroed sampler, and add whole blocks in ascending order. */
void sampler_add(struct sampler *sampler, uint64_t offset, uint64_t length);
const struct sample *sampler_finish(struct sampler *sampler);

#endif
