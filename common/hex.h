/* SPDX-License-Identifier: BSD-3-Clause */
/* Bytes in lower-case hexadecimal. */
#ifndef REDOUBT_COMMON_HEX_H
#define REDOUBT_COMMON_HEX_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define HEX_ALPHABET "0123456789abcdef"

/* Writes 2 * `length` digits and a NUL, and keeps no copy, so it suits secrets. */
static inline void hex_encode(const void *bytes, size_t length, char *text)
{
    const uint8_t *in = bytes;
    for (size_t i = 0; i < length; i++) {
        *text++ = HEX_ALPHABET[in[i] >> 4];
        *text++ = HEX_ALPHABET[in[i] & 15];
    }
    *text = '\0';
}

/* NULL without memory. Not for secrets: nothing wipes JSON. */
json_t *hex_string(const void *bytes, size_t length);

/* False unless `text` spells exactly `length` bytes. Takes NULL. */
bool hex_decode(const char *text, void *bytes, size_t length);

#endif
