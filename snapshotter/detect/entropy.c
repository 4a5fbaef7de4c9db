/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/detect/entropy.h"

#include "snapshotter/detect/signatures.h"
#include "store/api/limits.h"

#include <math.h>
#include <string.h>

#define PADDING_MIN 3   /* random data ends in this many zeros once in 16 million blocks */
#define JUDGED_MIN 64   /* bytes */
#define SKEW_MAX 4.5    /* passes all but about one in 20,000 blocks of ciphertext */
#define SKEW_MIN (-5.0) /* counters and test patterns are more even than chance */
#define ALPHABET_MIN 16
#define ALPHABET_MAX 95
#define JPEG_ESCAPES_MIN 4
#define CELL_BYTES 16 /* a cipher's block, the finest grain of intermittent encryption */

size_t texture_length(const uint8_t *block)
{
    size_t length = BLOCK_BYTES;

    while (length > 0 && block[length - 1] == 0)
        length--;
    return BLOCK_BYTES - length < PADDING_MIN ? BLOCK_BYTES : length;
}

static double skew_of(double squares, double total, double symbols)
{
    double chi_square = squares * symbols / total - total;

    return (chi_square - (symbols - 1)) / sqrt(2 * (symbols - 1));
}

static bool is_uniform(double skew)
{
    return skew > SKEW_MIN && skew < SKEW_MAX;
}

static bool has_jpeg_escapes(const uint8_t *bytes, size_t length)
{
    const uint8_t *last = bytes + length - 1;
    unsigned escapes = 0;

    for (const uint8_t *at = bytes; (at = memchr(at, 0xff, (size_t)(last - at))) != NULL; at++) {
        bool restart_or_end = at[1] >= 0xd0 && at[1] <= 0xd9;

        if (at[1] != 0 && !restart_or_end)
            return false;
        escapes++;
    }
    return escapes >= JPEG_ESCAPES_MIN;
}

/* Line ends, and a few stray symbols such as padding or a marker, are no part of the alphabet. */
static bool is_encoded_noise(const uint32_t counts[256], size_t length, double *skew)
{
    size_t stray_below = length >= BLOCK_BYTES / 2 ? length / 512 : 1;
    double squares = 0;
    size_t total = 0;
    unsigned symbols = 0;

    for (unsigned symbol = '!'; symbol <= '~'; symbol++) {
        if (counts[symbol] < stray_below)
            continue;
        squares += (double)counts[symbol] * counts[symbol];
        total += counts[symbol];
        symbols++;
    }
    if (length < 256 || symbols < ALPHABET_MIN || symbols > ALPHABET_MAX ||
        total < length - length / 20)
        return false;
    *skew = skew_of(squares, (double)total, symbols);
    return is_uniform(*skew);
}

struct texture texture_of_bytes(const uint8_t *bytes, size_t length)
{
    struct texture texture = {.kind = length ? TEXTURE_SHORT : TEXTURE_EMPTY, .length = length};
    uint32_t counts[256] = {0};
    double squares = 0;

    if (length < JUDGED_MIN)
        return texture;
    for (size_t i = 0; i < length; i++)
        counts[bytes[i]]++;
    for (unsigned symbol = 0; symbol < 256; symbol++)
        squares += (double)counts[symbol] * counts[symbol];
    texture.skew = skew_of(squares, (double)length, 256);

    /* Two bytes drawn from dense data match less than once in 100 times: over 6.6 bits a byte. */
    bool dense = (squares - (double)length) * 100 < (double)length * (double)(length - 1);

    if (!dense)
        texture.kind =
            is_encoded_noise(counts, length, &texture.skew) ? TEXTURE_ENCODED : TEXTURE_PLAIN;
    else if (has_jpeg_escapes(bytes, length))
        texture.kind = TEXTURE_JPEG;
    else
        texture.kind = is_uniform(texture.skew) ? TEXTURE_RANDOM : TEXTURE_PACKED;
    return texture;
}

struct texture texture_of_block(const uint8_t *block)
{
    struct texture texture = texture_of_bytes(block, texture_length(block));

    /* A database's overflow page is a small page number, then a slice of some blob. */
    if (texture.kind == TEXTURE_RANDOM && block[0] == 0 && block[1] == 0)
        texture.kind = TEXTURE_PLAIN;
    return texture;
}

bool texture_partly_scrambled(const uint8_t *before, const uint8_t *after)
{
    uint8_t lost[BLOCK_BYTES];
    uint8_t gained[BLOCK_BYTES];
    size_t length = texture_length(before); /* what was appended replaced nothing */
    size_t changed = 0;

    for (size_t at = 0; at + CELL_BYTES <= length; at += CELL_BYTES) {
        if (memcmp(before + at, after + at, CELL_BYTES) == 0)
            continue;
        memcpy(lost + changed, before + at, CELL_BYTES);
        memcpy(gained + changed, after + at, CELL_BYTES);
        changed += CELL_BYTES;
    }
    if (changed + 2 * (size_t)CELL_BYTES > length ||
        texture_of_bytes(gained, changed).kind != TEXTURE_RANDOM)
        return false;
    if (format_of(before) != FORMAT_NONE && format_of(after) == FORMAT_NONE)
        return true;

    /* Filling a gap of zeros, as a database or a download does, destroys nothing. */
    size_t zeros = 0;

    for (size_t i = 0; i < changed; i++)
        zeros += lost[i] == 0;
    return changed >= 256 && zeros < changed / 2 &&
           texture_is_structured(texture_of_bytes(lost, changed));
}
