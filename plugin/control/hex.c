/* SPDX-License-Identifier: BSD-3-Clause */
#include "control/hex.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static const char digits[] = "0123456789abcdef";

json_t *hex_to_json(const void *bytes, size_t length)
{
    const uint8_t *from = bytes;
    char *text = malloc(2 * length + 1);
    if (!text)
        return NULL;
    for (size_t i = 0; i < length; i++) {
        text[2 * i] = digits[from[i] >> 4];
        text[2 * i + 1] = digits[from[i] & 0xf];
    }
    json_t *value = json_stringn(text, 2 * length);
    free(text);
    return value;
}

static unsigned digit_value(char digit)
{
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

bool hex_from_json(const json_t *value, void *bytes, size_t length)
{
    const char *text = json_string_value(value);
    if (!text || json_string_length(value) != 2 * length || strspn(text, digits) != 2 * length)
        return false;
    uint8_t *to = bytes;
    for (size_t i = 0; i < length; i++)
        to[i] = (uint8_t)(digit_value(text[2 * i]) << 4 | digit_value(text[2 * i + 1]));
    return true;
}
