/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/hex.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static const char DIGITS[] = HEX_ALPHABET;

json_t *hex_string(const void *bytes, size_t length)
{
    char *text = malloc(2 * length + 1);
    if (!text)
        return NULL;
    hex_encode(bytes, length, text);
    json_t *string = json_stringn_nocheck(text, 2 * length);
    free(text);
    return string;
}

bool hex_decode(const char *text, void *bytes, size_t length)
{
    uint8_t *out = bytes;
    if (!text || strlen(text) != 2 * length)
        return false;
    for (size_t i = 0; i < length; i++) {
        const char *high = strchr(DIGITS, text[2 * i]);
        const char *low = strchr(DIGITS, text[2 * i + 1]);
        if (!high || !low)
            return false;
        out[i] = (uint8_t)((high - DIGITS) << 4 | (low - DIGITS));
    }
    return true;
}
