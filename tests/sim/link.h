/* SPDX-License-Identifier: BSD-3-Clause */
/* A stream held in memory between its sender and its receiver. Start it zeroed. */
#ifndef REDOUBT_TESTS_SIM_LINK_H
#define REDOUBT_TESTS_SIM_LINK_H

#include "stream/stream.h"

struct link {
    uint8_t *bytes;
    size_t length, room, position;
    void (*pause)(void *context); /* before each read and write; may be NULL */
    void *pause_context;
};

struct stream_sink link_sink(struct link *link);
struct stream_source link_source(struct link *link);
void link_free(struct link *link);

#endif
