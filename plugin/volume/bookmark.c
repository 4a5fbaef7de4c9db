/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/bookmark.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB_BITS 20

struct bookmark_text bookmark_format(const struct bookmark *bookmark,
                                     const struct volume_status *status)
{
    const struct check_position *at = &bookmark->position;
    struct bookmark_text word;
    const int length = snprintf(
        word.text, sizeof word.text, "%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 "-",
        at->head, at->generation, at->serial, at->block, bookmark->done_bytes >> MIB_BITS);
    const uint32_t check = hash_checksum(word.text, (size_t)length) ^
                           hash_checksum(status->id, sizeof status->id) ^ status->has_key;
    (void)snprintf(word.text + length, sizeof word.text - (size_t)length, "%08" PRIx32, check);
    return word;
}

bool bookmark_parse(const char *text, const struct volume_status *status, struct bookmark *bookmark)
{
    struct check_position *at = &bookmark->position;
    uint64_t *const fields[] = {&at->head, &at->generation, &at->serial, &at->block,
                                &bookmark->done_bytes};
    const char *rest = text;
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        char *end;
        *fields[i] = strtoull(rest, &end, 16);
        if (*end != '-')
            return false;
        rest = end + 1;
    }
    bookmark->done_bytes <<= MIB_BITS;
    return at->block <= VOLUME_BLOCKS_MAX &&
           strcmp(bookmark_format(bookmark, status).text, text) == 0;
}
