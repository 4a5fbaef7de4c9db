/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/markup.h"

#include <stdbool.h>
#include <string.h>

static void write_letter(FILE *out, char letter)
{
    if (strchr("<>&\"'", letter))
        fprintf(out, "&#%d;", letter);
    else
        fputc((unsigned char)letter < ' ' || letter == 0x7f ? ' ' : letter, out);
}

void markup_text(FILE *out, const char *text)
{
    for (; *text; text++)
        write_letter(out, *text);
}

void markup_paragraph(FILE *out, const char *text)
{
    bool in_code = false;
    fputs("<p>", out);
    for (; *text; text++) {
        if (*text == '`' && (in_code || strchr(text + 1, '`'))) {
            fputs(in_code ? "</code>" : "<code>", out);
            in_code = !in_code;
        } else {
            write_letter(out, *text);
        }
    }
    fputs("</p>\n", out);
}

void markup_element(FILE *out, const char *opening, const char *text)
{
    fprintf(out, "<%s>", opening);
    markup_text(out, text);
    fprintf(out, "</%.*s>", (int)strcspn(opening, " "), opening);
}
