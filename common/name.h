/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * An accented letter can be one character or two, and looks the same. Names are kept as they were
 * given, and match in either spelling. Text that is not UTF-8 matches byte for byte. Nothing here
 * allocates.
 */
#ifndef REDOUBT_COMMON_NAME_H
#define REDOUBT_COMMON_NAME_H

#include <stdbool.h>
#include <stddef.h>

/* Room for either spelling of a file name, which may triple its bytes. */
#define NAME_SPELLING_BYTES 768

struct name_spelling {
    char text[NAME_SPELLING_BYTES];
};

/* In form NFC and NFD. What is too long is cut short. */
struct name_spelling name_compose(const char *name);
struct name_spelling name_decompose(const char *name);

/*
 * Earlier releases let two names differ in spelling alone, so the very spelling wins. Start it as
 * {.wanted = name}, and offer every candidate.
 */
struct name_search {
    const char *wanted;
    unsigned others; /* candidates that match in another spelling */
    bool exact;
};

/* True if this is the best so far. */
bool name_offer(struct name_search *search, const char *candidate);

/* 0, -ENOENT, or -ENOTUNIQ if several match and none is spelt so. */
int name_search_result(const struct name_search *search);

/* The one of `count` names that `wanted` stands for, or NULL. */
const char *name_among(const char *const *names, size_t count, const char *wanted);

#endif
