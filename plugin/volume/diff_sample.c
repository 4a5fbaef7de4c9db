/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/diff_sample.h"

static bool is_kept(const struct sampler *sampler, uint64_t window)
{
    return window % ((uint64_t)1 << sampler->thinnings) == 0;
}

static void drop_every_other_window(struct sampler *sampler)
{
    struct sample *sample = &sampler->sample;
    size_t kept = 0;

    sampler->thinnings++;
    for (size_t i = 0; i < sample->count; i++) {
        if (!is_kept(sampler, sampler->windows[i]))
            continue;
        sampler->windows[kept] = sampler->windows[i];
        sample->extents[kept++] = sample->extents[i];
    }
    sample->count = kept;
}

static void take_pending(struct sampler *sampler)
{
    struct sample *sample = &sampler->sample;
    uint64_t total = sampler->pending_length;

    for (uint64_t done = 0; done < total;) {
        uint64_t window = sampler->cost / SAMPLE_WINDOW_BYTES;
        uint64_t room = SAMPLE_WINDOW_BYTES - sampler->cost % SAMPLE_WINDOW_BYTES;
        uint64_t length = total - done < room ? total - done : room;
        uint64_t cost = length < SAMPLE_EXTENT_COST ? SAMPLE_EXTENT_COST : length;

        if (window >> sampler->thinnings >= SAMPLE_WINDOWS)
            drop_every_other_window(sampler);
        if (is_kept(sampler, window)) {
            sampler->windows[sample->count] = window;
            sample->extents[sample->count++] = (struct sampled_extent){
                sampler->pending_offset + done, length, done, done + length < total};
        }
        sampler->cost += cost < room ? cost : room;
        done += length;
    }
    sample->written_bytes += total;
    sampler->pending_length = 0;
}

void sampler_add(struct sampler *sampler, uint64_t offset, uint64_t length)
{
    if (offset != sampler->pending_offset + sampler->pending_length) {
        take_pending(sampler);
        sampler->pending_offset = offset;
    }
    sampler->pending_length += length;
}

const struct sample *sampler_finish(struct sampler *sampler)
{
    struct sample *sample = &sampler->sample;
    size_t count = 0;

    take_pending(sampler);
    /* Join what only a window's edge divided. */
    for (size_t i = 0; i < sample->count; i++) {
        struct sampled_extent next = sample->extents[i];
        struct sampled_extent *last = &sample->extents[count ? count - 1 : 0];

        if (count > 0 && last->offset + last->length == next.offset) {
            last->length += next.length;
            last->cut = next.cut;
        } else {
            sample->extents[count++] = next;
        }
    }
    sample->count = count;
    return sample;
}
