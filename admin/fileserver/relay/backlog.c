/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/relay/backlog.h"

#include <stdlib.h>
#include <string.h>

static size_t data_bytes(const struct nbd_request *request)
{
    return request->kind == REQUEST_WRITE ? request->length : 0;
}

static size_t memory_taken(const struct kept_change *change)
{
    return sizeof *change + (change->holder ? BUFFER_DATA_BYTES : data_bytes(&change->request));
}

struct kept_change *change_keep(const struct nbd_request *request, struct buffers *buffers)
{
    const bool held =
        data_bytes(request) >= BUFFER_DATA_BYTES / 2 && buffers_contain(buffers, request->source);
    struct kept_change *change = malloc(sizeof *change + (held ? 0 : data_bytes(request)));
    if (!change)
        return NULL;
    *change = (struct kept_change){.request = *request, .holder = held ? buffers : NULL};
    /* A replay ends with a flush, and must not be declined for being slow. */
    change->request.flags &= ~(LIBNBD_CMD_FLAG_FUA | LIBNBD_CMD_FLAG_FAST_ZERO);
    if (held)
        buffers_hold(buffers, request->source);
    else if (request->kind == REQUEST_WRITE)
        change->request.source = memcpy(change->data, request->source, request->length);
    return change;
}

void change_free(struct kept_change *change)
{
    if (change && change->holder)
        buffers_release(change->holder, change->request.source);
    free(change);
}

void backlog_add(struct backlog *backlog, struct kept_change *change)
{
    if (backlog->first)
        backlog->last->next = change;
    else
        backlog->first = change;
    backlog->last = change;
    backlog->bytes += memory_taken(change);
    backlog->added++;
}

void backlog_drop(struct backlog *backlog, uint64_t mark)
{
    for (; backlog->dropped < mark; backlog->dropped++) {
        struct kept_change *change = backlog->first;
        backlog->first = change->next;
        backlog->bytes -= memory_taken(change);
        change_free(change);
    }
}
