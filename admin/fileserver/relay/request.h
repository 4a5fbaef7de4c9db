/* SPDX-License-Identifier: BSD-3-Clause */
/* An NBD request as a value, so that it can be sent again. */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_REQUEST_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_REQUEST_H

#include "admin/fileserver/relay/board.h"

#include <libnbd.h>
#include <stdbool.h>
#include <stdint.h>

enum request_kind {
    REQUEST_READ,
    REQUEST_FLUSH,
    REQUEST_WRITE,
    REQUEST_ZERO,
    REQUEST_TRIM,
};

struct nbd_request {
    enum request_kind kind;
    uint32_t flags; /* LIBNBD_CMD_FLAG_* */
    uint64_t offset;
    uint32_t length;
    void *target;       /* of a read */
    const void *source; /* of a write */
};

bool request_changes_data(const struct nbd_request *request);
const void *request_data(const struct nbd_request *request); /* its target, its source or NULL */

/*
 * Waits for the answer: 0, the server's error, or -ENOTCONN if the connection is of no more use.
 * A silent server may only be slow, so it is left just when `board` is NULL or says to skip all
 * waits.
 */
int request_send(struct nbd_handle *nbd, const struct nbd_request *request,
                 const struct board *board);

#endif
