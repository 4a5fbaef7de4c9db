/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Where a scrub stopped, as a word to type. The volume cannot keep it: without the key, or on a
 * read-only disk, a scrub has no way to write there.
 */
#ifndef REDOUBT_VOLUME_BOOKMARK_H
#define REDOUBT_VOLUME_BOOKMARK_H

#include "store/api/check.h"

struct bookmark {
    struct check_position position;
    uint64_t done_bytes; /* only good for showing progress */
};

struct bookmark_text {
    char text[96];
};

/* The text holds for this volume only, and only with the key there or not there, as it is now. */
struct bookmark_text bookmark_format(const struct bookmark *bookmark,
                                     const struct volume_status *status);
bool bookmark_parse(const char *text, const struct volume_status *status,
                    struct bookmark *bookmark);

#endif
