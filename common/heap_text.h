/* SPDX-License-Identifier: BSD-3-Clause */
/* Strings of any length. Out of memory these abort, so no result needs checking. */
#ifndef REDOUBT_COMMON_HEAP_TEXT_H
#define REDOUBT_COMMON_HEAP_TEXT_H

#include <stdarg.h>

char *text_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *text_vformat(const char *format, va_list arguments)
    __attribute__((format(printf, 1, 0), returns_nonnull));
char *text_copy(const char *text) __attribute__((returns_nonnull));

/* Frees what `*text` held, which the arguments may still refer to. */
void text_set(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Frees it and leaves NULL. */
void text_free(char **text);

/* AUTO_FREE char *name = ...; is freed when it goes out of scope. Always give it a first value. */
#define AUTO_FREE __attribute__((cleanup(text_free)))

#endif
