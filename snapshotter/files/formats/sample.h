/* SPDX-License-Identifier: BSD-3-Clause */
/* Byte statistics of runs taken from all over a file. Each run is judged in small cells. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_FORMATS_SAMPLE_H
#define REDOUBT_SNAPSHOTTER_FILES_FORMATS_SAMPLE_H

#include "snapshotter/files/formats/plain_text.h"

#define SAMPLE_RUN_BYTES 4096
#define SAMPLE_CELL_BYTES 512

enum sample_cell {
    CELL_BLANK,
    CELL_TEXT,
    CELL_ENCODED, /* noise as base64, hex or the like */
    CELL_BINARY,
    CELL_DENSE, /* close to noise, as compressed data is */
    CELL_LACED, /* every other 16 bytes are noise, and the rest are not */
    CELL_NOISE,
    CELL_KINDS,
};

struct byte_sample {
    unsigned cells[CELL_KINDS];
    unsigned total;
    enum sample_cell first;
    enum sample_cell last;
};

/* Takes the first and last run of a range, and others between them up to `runs` in all. */
struct byte_sample sample_range(struct file_probe *probe, uint64_t start, uint64_t end,
                                uint64_t runs, enum text_encoding encoding);

/* For a range that its format stores uncompressed: broken if a whole run of it is noise. */
enum format_finding sample_uncompressed(struct file_probe *probe, uint64_t start, uint64_t end);

/* Whether any cell of a run is noise. */
bool sample_holds_noise(struct span run);

enum likeness {
    UNLIKE_NOISE,
    NEAR_NOISE,
    LIKE_NOISE
};

/* Judges the first few bytes alone. Even a short header repeats itself more than noise does. */
enum likeness sample_first_bytes(struct span head);

#endif
