/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/relay/request.h"

#include <errno.h>

bool request_changes_data(const struct request *request)
{
    return request->kind == REQUEST_WRITE || request->kind == REQUEST_ZERO ||
           request->kind == REQUEST_TRIM;
}

static int perform(struct nbd_handle *nbd, const struct request *r)
{
    switch (r->kind) {
    case REQUEST_READ:
        return nbd_pread(nbd, r->target, r->length, r->offset, 0);
    case REQUEST_EXTENTS:
        return nbd_block_status(nbd, r->length, r->offset, r->extents, r->flags);
    case REQUEST_FLUSH:
        return nbd_flush(nbd, 0);
    case REQUEST_WRITE:
        return nbd_pwrite(nbd, r->source, r->length, r->offset, r->flags);
    case REQUEST_ZERO:
        return nbd_zero(nbd, r->length, r->offset, r->flags);
    case REQUEST_TRIM:
        return nbd_trim(nbd, r->length, r->offset, r->flags);
    }
    return -1;
}

int request_send(struct nbd_handle *nbd, const struct request *request)
{
    if (perform(nbd, request) == 0)
        return 0;
    int error = nbd_get_errno();
    if (error == ESHUTDOWN || nbd_aio_is_ready(nbd) != 1 || nbd_aio_in_flight(nbd) != 0)
        return -ENOTCONN;
    return error ? -error : -EIO;
}
