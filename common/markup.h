/* SPDX-License-Identifier: BSD-3-Clause */
/* Text in HTML and SVG. Whatever comes from a report goes through these. */
#ifndef REDOUBT_COMMON_MARKUP_H
#define REDOUBT_COMMON_MARKUP_H

#include <stdio.h>

void markup_text(FILE *out, const char *text);      /* also safe in a quoted attribute */
void markup_paragraph(FILE *out, const char *text); /* sets `commands` as code */

/* `opening` is a tag without its brackets, such as: td class="number". It is not escaped. */
void markup_element(FILE *out, const char *opening, const char *text);
void markup_printf(FILE *out, const char *opening, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Begins a page that may run no script and fetch nothing. Its <head> stays open, for a style. */
void markup_head(FILE *out, const char *title);

#endif
