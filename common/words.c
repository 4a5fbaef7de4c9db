/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/words.h"
#include "common/heap_text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void words_add(struct words *words, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *word = text_vformat(format, arguments);
    va_end(arguments);
    const char **list = reallocarray(words->list, words->count + 2, sizeof *list);
    if (!list)
        abort();
    list[words->count++] = word;
    list[words->count] = NULL;
    words->list = list;
}

void words_add_all(struct words *words, const char *const *list)
{
    for (; list && *list; list++)
        words_add(words, "%s", *list);
}

size_t words_place(struct words *words, const char *word)
{
    for (size_t i = 0; i < words->count; i++) {
        if (strcmp(words->list[i], word) == 0)
            return i;
    }
    words_add(words, "%s", word);
    return words->count - 1;
}

void words_free(struct words *words)
{
    for (size_t i = 0; i < words->count; i++)
        free((char *)words->list[i]);
    free(words->list);
    *words = (struct words){0};
}
