/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/markup.h"

#include "common/heap_text.h"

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

void markup_printf(FILE *out, const char *opening, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *text = text_vformat(format, arguments);
    va_end(arguments);
    markup_element(out, opening, text);
}

void markup_head(FILE *out, const char *title)
{
    fputs("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" "
          "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
          out);
    markup_element(out, "title", title);
    fputc('\n', out);
}
