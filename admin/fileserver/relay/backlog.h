/* SPDX-License-Identifier: BSD-3-Clause */
/* Copies of the changes that a server has acknowledged but not flushed. The caller locks. */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_BACKLOG_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_BACKLOG_H

#include "admin/fileserver/relay/request.h"

#include <stddef.h>

struct kept_change {
    struct kept_change *next;
    struct nbd_request request;
    uint8_t data[];
};

/* Oldest first. Start it as {0}. */
struct backlog {
    struct kept_change *first, *last;
    size_t bytes;
    uint64_t added, dropped; /* changes, ever */
};

struct kept_change *
change_copy(const struct nbd_request *request); /* to be freed; NULL without memory */

void backlog_add(struct backlog *backlog, struct kept_change *change);

/* Drops what was there when `added` had the value `mark`. */
void backlog_drop(struct backlog *backlog, uint64_t mark);

#endif
