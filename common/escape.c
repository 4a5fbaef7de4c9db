/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/escape.h"

#include "common/heap_text.h"
#include "common/hex.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

static bool is_harmless(utf8proc_int32_t character)
{
    const utf8proc_category_t category = utf8proc_category(character);
    /* Persian and emoji are spelt with the two joiners. */
    if (character == 0x200c || character == 0x200d)
        return true;
    return character != '\\' && category != UTF8PROC_CATEGORY_CC &&
           category != UTF8PROC_CATEGORY_CF && category != UTF8PROC_CATEGORY_ZL &&
           category != UTF8PROC_CATEGORY_ZP;
}

char *escape_name(const char *name)
{
    char *escaped = malloc(4 * strlen(name) + 1), *out = escaped;
    if (!escaped)
        abort();
    while (*name) {
        utf8proc_int32_t character;
        const utf8proc_ssize_t length =
            utf8proc_iterate((const utf8proc_uint8_t *)name, -1, &character);
        if (length > 0 && is_harmless(character)) {
            out = mempcpy(out, name, (size_t)length);
            name += length;
        } else {
            hex_encode(name++, 1, stpcpy(out, "\\x"));
            out += 4;
        }
    }
    *out = '\0';
    return escaped;
}

char *unescape_name(const char *escaped)
{
    char *name = text_copy(escaped), *out = name;
    while (*escaped) {
        if (strncmp(escaped, "\\x", 2) == 0 && escaped[2] &&
            hex_decode((char[]){escaped[2], escaped[3], '\0'}, out, 1) && *out) {
            out++;
            escaped += 4;
        } else {
            *out++ = *escaped++;
        }
    }
    *out = '\0';
    return name;
}

void text_make_printable(char *text)
{
    for (unsigned char *c = (unsigned char *)text; *c; c++) {
        if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
            c[0] = c[1] = '?';
        else if (*c < ' ' || *c == 0x7f)
            *c = '?';
    }
}
