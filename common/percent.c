/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/percent.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

char *percent_encode(const char *text)
{
    char *encoded = calloc(strlen(text) + 1, 3), *out = encoded;
    if (!encoded)
        abort();
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        out += sprintf(out, isalnum(*c) || strchr("-._~/@", *c) ? "%c" : "%%%02X", *c);
    return encoded;
}

void percent_decode(char *text)
{
    char *out = text;
    for (; *text; text++, out++) {
        *out = *text;
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *out = (char)strtoul((char[]){text[1], text[2], '\0'}, NULL, 16);
            text += 2;
        }
    }
    *out = '\0';
}
