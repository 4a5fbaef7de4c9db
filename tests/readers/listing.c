/* SPDX-License-Identifier: BSD-3-Clause */
/* A listing gives every entry once and by id, in parts if the folder is too large to hold. */
#include "snapshotter/files/readers/listing.h"

#include <stdio.h>

#include "common/bytes.h"
#include "tests/lib/tap.h"

enum {
    NAME_LENGTH = 250
};

struct seen {
    uint32_t last, count, descents, mistakes;
    uint64_t sum;
};

static int visit(void *context, const char *name, uint32_t id, uint16_t note)
{
    struct seen *seen = context;

    seen->mistakes += note != (uint16_t)id || strlen(name) != NAME_LENGTH ||
                      g_ascii_strtoull(name, NULL, 10) != id;
    seen->descents += id < seen->last;
    seen->last = id;
    seen->count++;
    seen->sum += id;
    return 0;
}

static void check(uint32_t count, uint32_t parts)
{
    struct seen seen = {0};
    struct folder_listing listing = listing_start(visit, &seen);
    char name[NAME_LENGTH + 1];
    uint64_t sum = 0;

    for (uint32_t n = 0; n < count; n++) {
        uint32_t id = (uint32_t)mix_u64(n);

        snprintf(name, sizeof name, "%-*u", NAME_LENGTH, id);
        tap_require(listing_add(&listing, name, NAME_LENGTH, id, (uint16_t)id) == 0);
        sum += id;
    }
    tap_require(listing_finish(&listing, 0) == 0);
    tap_ok(seen.count == count && seen.sum == sum && !seen.mistakes, "all %u entries come", count);
    tap_is(seen.descents + 1, parts, "in %u ascending parts", parts);
}

int main(void)
{
    check(250000, 2);
    check(1000, 1);
    return tap_done();
}
