/* SPDX-License-Identifier: BSD-3-Clause */
/* Lists of strings that end with NULL, such as the arguments of a program. */
#ifndef REDOUBT_COMMON_WORDS_H
#define REDOUBT_COMMON_WORDS_H

#include <stddef.h>

/* Start it as {0}. Out of memory, adding aborts. */
struct words {
    const char **list;
    size_t count;
};

void words_add(struct words *words, const char *format, ...) __attribute__((format(printf, 2, 3)));
void words_add_all(struct words *words, const char *const *list); /* takes NULL */
size_t words_place(struct words *words, const char *word); /* its index; adds it unless there */
void words_free(struct words *words);

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

#endif
