/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies of the changes that a server has acknowledged but not flushed. The caller locks. */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_BACKLOG_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_BACKLOG_H

#include "admin/fileserver/relay/buffers.h"
#include "admin/fileserver/relay/request.h"

#include <stddef.h>

struct kept_change {
    struct kept_change *next;
    struct nbd_request request;
    struct buffers *holder; /* of a write's data; NULL if that follows here */
    uint8_t data[];
};

/* Oldest first. Start it as {0}. */
struct backlog {
    struct kept_change *first, *last;
    size_t bytes;
    uint64_t added, dropped; /* changes, ever */
};

/* Holds on to a large write that lies in `buffers`, and copies any other. NULL without memory. */
struct kept_change *change_keep(const struct nbd_request *request, struct buffers *buffers);
void change_free(struct kept_change *change); /* takes NULL */

void backlog_add(struct backlog *backlog, struct kept_change *change);

/* Drops what was there when `added` had the value `mark`. */
void backlog_drop(struct backlog *backlog, uint64_t mark);

#endif
