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

size_t entropy_length(const uint8_t *block)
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

static struct entropy entropy_of_bytes(const uint8_t *bytes, size_t length)
{
    struct entropy entropy = {.kind = length ? ENTROPY_SHORT : ENTROPY_EMPTY, .length = length};
    uint32_t counts[256] = {0};
    double squares = 0;

    if (length < JUDGED_MIN)
        return entropy;
    for (size_t i = 0; i < length; i++)
        counts[bytes[i]]++;
    for (unsigned symbol = 0; symbol < 256; symbol++)
        squares += (double)counts[symbol] * counts[symbol];
    entropy.skew = skew_of(squares, (double)length, 256);

    /* Two bytes drawn from dense data match less than once in 100 times: over 6.6 bits a byte. */
    bool dense = (squares - (double)length) * 100 < (double)length * (double)(length - 1);

    if (!dense)
        entropy.kind =
            is_encoded_noise(counts, length, &entropy.skew) ? ENTROPY_ENCODED : ENTROPY_PLAIN;
    else if (has_jpeg_escapes(bytes, length))
        entropy.kind = ENTROPY_JPEG;
    else
        entropy.kind = is_uniform(entropy.skew) ? ENTROPY_RANDOM : ENTROPY_PACKED;
    return entropy;
}

struct entropy entropy_of_block(const uint8_t *block)
{
    struct entropy entropy = entropy_of_bytes(block, entropy_length(block));

    /* A database's overflow page is a small page number, then a slice of some blob. */
    if (entropy.kind == ENTROPY_RANDOM && block[0] == 0 && block[1] == 0)
        entropy.kind = ENTROPY_PLAIN;
    return entropy;
}

bool entropy_partly_scrambled(const uint8_t *before, const uint8_t *after)
{
    uint8_t lost[BLOCK_BYTES];
    uint8_t gained[BLOCK_BYTES];
    size_t length = entropy_length(before); /* what was appended replaced nothing */
    size_t changed = 0;

    for (size_t at = 0; at + CELL_BYTES <= length; at += CELL_BYTES) {
        if (memcmp(before + at, after + at, CELL_BYTES) == 0)
            continue;
        memcpy(lost + changed, before + at, CELL_BYTES);
        memcpy(gained + changed, after + at, CELL_BYTES);
        changed += CELL_BYTES;
    }
    if (changed + 2 * (size_t)CELL_BYTES > length ||
        entropy_of_bytes(gained, changed).kind != ENTROPY_RANDOM)
        return false;
    if (signature_of(before) != FORMAT_NONE && signature_of(after) == FORMAT_NONE)
        return true;

    /* Filling a gap of zeros, as a database or a download does, destroys nothing. */
    size_t zeros = 0;

    for (size_t i = 0; i < changed; i++)
        zeros += lost[i] == 0;
    return changed >= 256 && zeros < changed / 2 &&
           entropy_is_structured(entropy_of_bytes(lost, changed));
}
