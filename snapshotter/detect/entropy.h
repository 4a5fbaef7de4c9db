/* SPDX-License-Identifier: BSD-3-Clause */
/* What one block's bytes look like, with no knowledge of the filesystem around them. */
#ifndef REDOUBT_SNAPSHOTTER_DETECT_ENTROPY_H
#define REDOUBT_SNAPSHOTTER_DETECT_ENTROPY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum entropy_kind {
    ENTROPY_EMPTY,
    ENTROPY_SHORT,   /* too few bytes to tell */
    ENTROPY_PLAIN,   /* text, tables, code */
    ENTROPY_JPEG,    /* dense, with JPEG's escaping of 0xff */
    ENTROPY_PACKED,  /* dense, but measurably uneven, as most compressors' output is */
    ENTROPY_RANDOM,  /* every byte value equally likely */
    ENTROPY_ENCODED, /* every symbol of a smaller alphabet equally likely: base64, hex */
};

struct entropy {
    enum entropy_kind kind;
    size_t length; /* without the zeros that pad a file's last block */
    double skew;   /* distance from uniform, in standard deviations of chi-square */
};

/* The length of a block without its padding. Less than a whole block suggests a file's end. */
size_t entropy_length(const uint8_t *block);

struct entropy entropy_of_block(const uint8_t *block);

static inline bool entropy_is_noise(struct entropy entropy)
{
    return entropy.kind == ENTROPY_RANDOM || entropy.kind == ENTROPY_ENCODED;
}

/* Content whose replacement by noise can be told from an ordinary rewrite. */
static inline bool entropy_is_structured(struct entropy entropy)
{
    return entropy.kind == ENTROPY_PLAIN || entropy.kind == ENTROPY_JPEG;
}

/* True if much of the block is as it was, and the rest was structured and is now noise. */
bool entropy_partly_scrambled(const uint8_t *before, const uint8_t *after);

#endif
