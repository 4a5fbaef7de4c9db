/* SPDX-License-Identifier: BSD-3-Clause */
#include "common/name.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

/* Opening a volume respells every snapshot's name, and nearly all have only one spelling. */
static bool is_ascii(const char *text)
{
    while (*text && !(*text & 0x80))
        text++;
    return !*text;
}

/* The two halves of utf8proc_map, which itself allocates. */
static struct name_spelling respell(const char *name, utf8proc_option_t form)
{
    const utf8proc_option_t options = UTF8PROC_NULLTERM | UTF8PROC_STABLE | form;
    utf8proc_int32_t characters[NAME_SPELLING_BYTES + 1];
    const utf8proc_ssize_t count =
        is_ascii(name) ? -1
                       : utf8proc_decompose((const utf8proc_uint8_t *)name, 0, characters,
                                            NAME_SPELLING_BYTES, options);
    const bool done = count >= 0 && count <= NAME_SPELLING_BYTES &&
                      utf8proc_reencode(characters, count, options) >= 0;
    struct name_spelling spelling;
    (void)snprintf(spelling.text, sizeof spelling.text, "%.*s", NAME_SPELLING_BYTES - 1,
                   done ? (const char *)characters : name);
    return spelling;
}

struct name_spelling name_compose(const char *name)
{
    return respell(name, UTF8PROC_COMPOSE);
}

struct name_spelling name_decompose(const char *name)
{
    return respell(name, UTF8PROC_DECOMPOSE);
}

bool name_offer(struct name_search *search, const char *candidate)
{
    if (search->exact)
        return false;
    search->exact = strcmp(candidate, search->wanted) == 0;
    if (search->exact)
        return true;
    const struct name_spelling composed = name_compose(candidate);
    const bool whole = strlen(composed.text) < NAME_SPELLING_BYTES - 1;
    const bool matches = whole && strcmp(composed.text, name_compose(search->wanted).text) == 0;
    search->others += matches;
    return matches;
}

int name_search_result(const struct name_search *search)
{
    if (search->exact || search->others == 1)
        return 0;
    return search->others ? -ENOTUNIQ : -ENOENT;
}

const char *name_among(const char *const *names, size_t count, const char *wanted)
{
    struct name_search search = {.wanted = wanted};
    const char *best = NULL;
    for (size_t i = 0; i < count; i++)
        if (name_offer(&search, names[i]))
            best = names[i];
    return name_search_result(&search) ? NULL : best;
}
