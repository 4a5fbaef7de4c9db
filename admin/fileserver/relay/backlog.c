/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/relay/backlog.h"

#include <stdlib.h>
#include <string.h>

static size_t data_bytes(const struct nbd_request *request)
{
    return request->kind == REQUEST_WRITE ? request->length : 0;
}

struct kept_change *change_copy(const struct nbd_request *request)
{
    struct kept_change *change = malloc(sizeof *change + data_bytes(request));
    if (!change)
        return NULL;
    change->next = NULL;
    change->request = *request;
    change->request.source = change->data;
    /* A replay ends with a flush, and must not be declined for being slow. */
    change->request.flags &= ~(LIBNBD_CMD_FLAG_FUA | LIBNBD_CMD_FLAG_FAST_ZERO);
    if (request->kind == REQUEST_WRITE)
        memcpy(change->data, request->source, request->length);
    return change;
}

void backlog_add(struct backlog *backlog, struct kept_change *change)
{
    if (backlog->first)
        backlog->last->next = change;
    else
        backlog->first = change;
    backlog->last = change;
    backlog->bytes += sizeof *change + data_bytes(&change->request);
    backlog->added++;
}

void backlog_drop(struct backlog *backlog, uint64_t mark)
{
    for (; backlog->dropped < mark; backlog->dropped++) {
        struct kept_change *change = backlog->first;
        backlog->first = change->next;
        backlog->bytes -= sizeof *change + data_bytes(&change->request);
        free(change);
    }
}
