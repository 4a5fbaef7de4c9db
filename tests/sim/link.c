/* SPDX-License-Identifier: BSD-3-Clause */
#include "tests/sim/link.h"

#include "common/bytes.h"
#include "tests/lib/tap.h"

#include <stdlib.h>

static int link_write(void *context, const void *data, size_t length)
{
    struct link *link = context;
    if (link->pause)
        link->pause(link->pause_context);
    if (link->length + length >= link->room) {
        link->room = 2 * (link->length + length) + 1;
        void *grown = realloc(link->bytes, link->room);
        tap_require(grown);
        link->bytes = grown;
    }
    memcpy(link->bytes + link->length, data, length);
    link->length += length;
    return 0;
}

static ssize_t link_read(void *context, void *buffer, size_t length)
{
    struct link *link = context;
    if (link->pause)
        link->pause(link->pause_context);
    length = min_u64(length, link->length - link->position);
    if (length > 0)
        memcpy(buffer, link->bytes + link->position, length);
    link->position += length;
    return (ssize_t)length;
}

struct stream_sink link_sink(struct link *link)
{
    return (struct stream_sink){link, link_write};
}

struct stream_source link_source(struct link *link)
{
    return (struct stream_source){link, link_read};
}

void link_free(struct link *link)
{
    free(link->bytes);
    *link = (struct link){0};
}
