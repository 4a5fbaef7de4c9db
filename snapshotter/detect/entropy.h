/* SPDX-License-Identifier: BSD-3-Clause */
/* What one block's bytes look like, with no knowledge of the filesystem around them. */
#ifndef REDOUBT_SNAPSHOTTER_DETECT_ENTROPY_H
#define REDOUBT_SNAPSHOTTER_DETECT_ENTROPY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum texture_kind {
    TEXTURE_EMPTY,
    TEXTURE_SHORT,   /* too few bytes to tell */
    TEXTURE_PLAIN,   /* text, tables, code */
    TEXTURE_JPEG,    /* dense, with JPEG's escaping of 0xff */
    TEXTURE_PACKED,  /* dense, but measurably uneven, as most compressors' output is */
    TEXTURE_RANDOM,  /* every byte value equally likely */
    TEXTURE_ENCODED, /* every symbol of a smaller alphabet equally likely: base64, hex */
};

struct texture {
    enum texture_kind kind;
    size_t length; /* without the zeros that pad a file's last block */
    double skew;   /* distance from uniform, in standard deviations of chi-square */
};

/* The length of a block without its padding. Less than a whole block suggests a file's end. */
size_t texture_length(const uint8_t *block);

struct texture texture_of_bytes(const uint8_t *bytes, size_t length);
struct texture texture_of_block(const uint8_t *block);

static inline bool texture_is_noise(struct texture texture)
{
    return texture.kind == TEXTURE_RANDOM || texture.kind == TEXTURE_ENCODED;
}

/* Content whose replacement by noise can be told from an ordinary rewrite. */
static inline bool texture_is_structured(struct texture texture)
{
    return texture.kind == TEXTURE_PLAIN || texture.kind == TEXTURE_JPEG;
}

/* True if much of the block is as it was, and the rest was structured and is now noise. */
bool texture_partly_scrambled(const uint8_t *before, const uint8_t *after);

#endif
