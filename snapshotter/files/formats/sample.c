/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/formats/sample.h"

#include "snapshotter/detect/entropy.h"
#include "store/api/limits.h"

#define LANE_BYTES 16
#define LACED_MIN 256
#define FIRST_BYTES_MIN 16
#define FIRST_BYTES_MAX 64
#define UNCOMPRESSED_MIN 1024
#define UNCOMPRESSED_RUNS_MAX 64

_Static_assert(SAMPLE_RUN_BYTES == BLOCK_BYTES, "a run is judged as one block");

static enum entropy_kind entropy_of_span(struct span span)
{
    uint8_t block[BLOCK_BYTES];

    memcpy(block, span.bytes, span.length);
    memset(block + span.length, 0, sizeof block - span.length);
    /*
     * Two leading zeros would be taken for a database's page number. Any other byte must stay,
     * since one symbol from outside its alphabet makes hex look uneven.
     */
    block[0] = block[0] ?: 1;

    struct entropy entropy = entropy_of_block(block);

    /* A hash or a key before a stretch of zeros is not a stretch of noise. */
    return entropy.length < span.length - span.length / 8 ? ENTROPY_PLAIN : entropy.kind;
}

static enum entropy_kind entropy_of_lane(struct span run, size_t lane)
{
    uint8_t bytes[SAMPLE_RUN_BYTES / 2];
    size_t length = 0;

    for (size_t at = lane * LANE_BYTES; at + LANE_BYTES <= run.length; at += 2 * LANE_BYTES) {
        memcpy(bytes + length, run.bytes + at, LANE_BYTES);
        length += LANE_BYTES;
    }
    return entropy_of_span((struct span){bytes, length});
}

static bool is_laced(struct span run)
{
    if (run.length < LACED_MIN)
        return false;

    enum entropy_kind even = entropy_of_lane(run, 0);
    enum entropy_kind odd = entropy_of_lane(run, 1);

    return (even == ENTROPY_RANDOM && odd == ENTROPY_PLAIN) ||
           (even == ENTROPY_PLAIN && odd == ENTROPY_RANDOM);
}

static enum sample_cell kind_of_text(struct span cell)
{
    bool has_words = memchr(cell.bytes, ' ', cell.length / 2) != NULL;

    return !has_words && entropy_of_span(cell) == ENTROPY_ENCODED ? CELL_ENCODED : CELL_TEXT;
}

static enum sample_cell kind_of_cell(struct span cell, enum text_encoding encoding)
{
    if (all_zero(cell.bytes, cell.length))
        return CELL_BLANK;
    if (text_is_readable(cell, encoding))
        return kind_of_text(cell);
    enum entropy_kind entropy = entropy_of_span(cell);

    if (entropy == ENTROPY_RANDOM)
        return CELL_NOISE;
    return entropy == ENTROPY_PACKED || entropy == ENTROPY_JPEG ? CELL_DENSE : CELL_BINARY;
}

/* CELL_KINDS if its cells must be judged one by one. */
static enum sample_cell kind_of_run(struct span run, enum text_encoding encoding)
{
    struct span opening = {run.bytes, min_u64(run.length, SAMPLE_CELL_BYTES)};

    if (text_is_readable(opening, encoding))
        return CELL_KINDS;
    if (entropy_of_span(run) == ENTROPY_RANDOM)
        return CELL_NOISE;
    return is_laced(run) ? CELL_LACED : CELL_KINDS;
}

static void add_run(struct byte_sample *sample, struct span run, enum text_encoding encoding)
{
    enum sample_cell shared = kind_of_run(run, encoding);
    size_t cells = max_u64(run.length / SAMPLE_CELL_BYTES, 1);

    for (size_t i = 0; i < cells; i++) {
        size_t at = i * SAMPLE_CELL_BYTES;
        struct span cell = {run.bytes + at, i + 1 < cells ? SAMPLE_CELL_BYTES : run.length - at};

        sample->last = shared == CELL_KINDS ? kind_of_cell(cell, encoding) : shared;
        sample->cells[sample->last]++;
        if (sample->total++ == 0)
            sample->first = sample->last;
    }
}

/* Which of `available` runs to take as the `index`th. Even steps could fall between stripes. */
static uint64_t choose_run(uint64_t index, uint64_t runs, uint64_t available)
{
    uint64_t step = available / runs;

    if (index + 1 == runs)
        return available - 1;
    return index == 0 ? 0 : index * step + mix_u64(index) % step;
}

struct byte_sample sample_range(struct file_probe *probe, uint64_t start, uint64_t end,
                                uint64_t runs, enum text_encoding encoding)
{
    uint64_t available = divide_up(end - start, SAMPLE_RUN_BYTES);
    struct byte_sample sample = {0};

    probe->partial |= runs < available;
    runs = min_u64(runs, available);
    for (uint64_t i = 0; i < runs && !probe->failed; i++) {
        uint64_t at = start + choose_run(i, runs, available) * SAMPLE_RUN_BYTES;

        /* A last few bytes say nothing by themselves. */
        if (at > start && end - at < SAMPLE_CELL_BYTES)
            at = (end - SAMPLE_CELL_BYTES) & ~(uint64_t)1;
        add_run(&sample, probe_view(probe, at, min_u64(end - at, SAMPLE_RUN_BYTES)), encoding);
    }
    return sample;
}

enum format_finding sample_uncompressed(struct file_probe *probe, uint64_t start, uint64_t end)
{
    uint64_t first = divide_up(start, LANE_BYTES) * LANE_BYTES;
    uint64_t length = excess(min_u64(end, probe->size), first);
    uint64_t available = max_u64(length / SAMPLE_RUN_BYTES, length >= UNCOMPRESSED_MIN);
    uint64_t runs = min_u64(available, UNCOMPRESSED_RUNS_MAX);

    for (uint64_t i = 0; i < runs && !probe_exhausted(probe); i++) {
        uint64_t at = first + choose_run(i, runs, available) * SAMPLE_RUN_BYTES;
        struct span run = probe_view(probe, at, min_u64(length, SAMPLE_RUN_BYTES));

        if (entropy_of_span(run) == ENTROPY_RANDOM || is_laced(run))
            return FINDING_BROKEN;
    }
    return FINDING_SOUND;
}

bool sample_holds_noise(struct span run)
{
    struct byte_sample sample = {0};

    add_run(&sample, run, ENCODING_BYTES);
    return sample.cells[CELL_NOISE] + sample.cells[CELL_LACED] > 0;
}

enum likeness sample_first_bytes(struct span head)
{
    size_t length = min_u64(head.length, FIRST_BYTES_MAX);
    size_t by_chance = length * length / 512; /* pairs of equal bytes */
    uint8_t seen[256] = {0};
    size_t pairs = 0;
    size_t high = 0;

    for (size_t i = 0; i < length; i++) {
        pairs += seen[head.bytes[i]]++;
        high += head.bytes[i] >> 7;
    }
    if (length < FIRST_BYTES_MIN || high < length / 8 || pairs > 8 * by_chance + 4)
        return UNLIKE_NOISE;
    return pairs > 3 * by_chance + 2 ? NEAR_NOISE : LIKE_NOISE;
}
