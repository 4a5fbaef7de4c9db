/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/loss_report.h"

#include "common/bytes.h"
#include "common/members.h"
#include "common/units.h"
#include "stream/stream_losses.h"

#include <inttypes.h>
#include <stdio.h>

static json_int_t bounded(const json_t *object, const char *key)
{
    return (json_int_t)min_u64(member_number(object, key), VOLUME_SIZE_MAX);
}

void losses_copy(json_t *to, const json_t *result)
{
    const json_t *given = json_object_get(result, "lost");
    json_t *ranges = json_array();
    for (size_t i = 0; i < min_u64(json_array_size(given), LOSSES_LISTED_MAX); i++) {
        const json_t *range = json_array_get(given, i);
        const bool map = strcmp(member_text(range, "kind"), "map") == 0;
        json_array_append_new(ranges, json_pack("{s:s, s:I, s:I}", "kind", map ? "map" : "data",
                                                "offset", bounded(range, "offset"), "length",
                                                bounded(range, "length")));
    }
    json_object_set_new(to, "lost_bytes", json_integer(bounded(result, "lost_bytes")));
    json_object_set_new(to, "lost", ranges);
}

struct losses_text losses_describe(const json_t *result)
{
    const json_t *first = json_array_get(json_object_get(result, "lost"), 0);
    const uint64_t bytes = member_number(result, "lost_bytes");
    struct losses_text words;
    (void)snprintf(words.text, sizeof words.text, "%s %s offset %" PRIu64, format_size(bytes).text,
                   bytes == member_number(first, "length") ? "at" : "in several places, from",
                   member_number(first, "offset"));
    return words;
}
