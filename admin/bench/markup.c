/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/bench/markup.h"

#include <string.h>

void markup_text(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            fprintf(out, "&#%d;", *text);
        else
            fputc((unsigned char)*text < ' ' || *text == 0x7f ? ' ' : *text, out);
    }
}

void markup_element(FILE *out, const char *opening, const char *text)
{
    fprintf(out, "<%s>", opening);
    markup_text(out, text);
    fprintf(out, "</%.*s>", (int)strcspn(opening, " "), opening);
}
