/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/relay/request.h"

#include <errno.h>
#include <stddef.h>
#include <sys/socket.h>

#define SILENCE_LIMIT_S 20

bool request_changes_data(const struct nbd_request *request)
{
    return request->kind == REQUEST_WRITE || request->kind == REQUEST_ZERO ||
           request->kind == REQUEST_TRIM;
}

const void *request_data(const struct nbd_request *request)
{
    return request->kind == REQUEST_READ ? request->target : request->source;
}

/* Returns its cookie, or -1. */
static int64_t start(struct nbd_handle *nbd, const struct nbd_request *r)
{
    const nbd_completion_callback none = NBD_NULL_COMPLETION;
    switch (r->kind) {
    case REQUEST_READ:
        return nbd_aio_pread(nbd, r->target, r->length, r->offset, none, r->flags);
    case REQUEST_FLUSH:
        return nbd_aio_flush(nbd, none, r->flags);
    case REQUEST_WRITE:
        return nbd_aio_pwrite(nbd, r->source, r->length, r->offset, none, r->flags);
    case REQUEST_ZERO:
        return nbd_aio_zero(nbd, r->length, r->offset, none, r->flags);
    case REQUEST_TRIM:
        return nbd_aio_trim(nbd, r->length, r->offset, none, r->flags);
    }
    return -1;
}

/* libnbd cannot take a request back, but fails it once the socket is shut. */
static bool await_answer(struct nbd_handle *nbd, int64_t cookie, const struct board *board)
{
    int completed;
    for (unsigned silent_s = 0; (completed = nbd_aio_command_completed(nbd, cookie)) == 0;) {
        const int events = nbd_poll(nbd, 1000);
        if (events < 0 && nbd_get_errno() != EINTR)
            return false;
        silent_s = events > 0 ? 0 : silent_s + 1;
        if (silent_s >= SILENCE_LIMIT_S && (!board || (board->skip_outage && board->skip_full)))
            (void)shutdown(nbd_aio_get_fd(nbd), SHUT_RDWR);
    }
    return completed > 0;
}

int request_send(struct nbd_handle *nbd, const struct nbd_request *request,
                 const struct board *board)
{
    const int64_t cookie = start(nbd, request);
    if (cookie >= 0 && await_answer(nbd, cookie, board))
        return 0;
    int error = nbd_get_errno();
    if (error == ESHUTDOWN || nbd_aio_is_ready(nbd) != 1 || nbd_aio_in_flight(nbd) != 0)
        return -ENOTCONN;
    return error ? -error : -EIO;
}
