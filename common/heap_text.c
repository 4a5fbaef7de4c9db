/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/heap_text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

char *text_vformat(const char *format, va_list arguments)
{
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        abort();
    return text;
}

char *text_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = text_vformat(format, arguments);
    va_end(arguments);
    return text;
}

char *text_copy(const char *text)
{
    return text_format("%s", text);
}

void text_set(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *fresh = text_vformat(format, arguments);
    va_end(arguments);
    free(*text);
    *text = fresh;
}

void text_free(char **text)
{
    free(*text);
    *text = NULL;
}
