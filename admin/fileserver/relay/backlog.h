/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies of the changes that a server has acknowledged but not flushed. The caller locks. */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_BACKLOG_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_BACKLOG_H

#include "admin/fileserver/relay/request.h"

#include <stddef.h>

struct change {
    struct change *next;
    struct request request;
    uint8_t data[];
};

/* Oldest first. Start it as {0}. */
struct backlog {
    struct change *first, *last;
    size_t bytes;
    uint64_t added, dropped; /* changes, ever */
};

struct change *change_copy(const struct request *request); /* to be freed; NULL without memory */

void backlog_add(struct backlog *backlog, struct change *change);

/* Drops what was there when `added` had the value `mark`. */
void backlog_drop(struct backlog *backlog, uint64_t mark);

#endif
