/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/blank.h"

#include "admin/fileserver/relay/export.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define READ_BYTES ((uint64_t)1 << 20)
#define SPAN_BYTES ((uint64_t)1 << 30)

static struct nbd_handle *connect_local(const char *socket)
{
    struct nbd_handle *nbd = nbd_create();
    if (nbd && !nbd_add_meta_context(nbd, LIBNBD_CONTEXT_BASE_ALLOCATION) &&
        !nbd_connect_unix(nbd, socket))
        return nbd;
    nbd_close(nbd);
    return NULL;
}

static uint64_t at_most(uint64_t value, uint64_t limit)
{
    return value < limit ? value : limit;
}

// NOLINTBEGIN(readability-non-const-parameter): libnbd fixes the signature
static int count_leading_zeros(void *zeros, const char *context, uint64_t offset, uint32_t *entries,
                               size_t count, int *error)
{
    (void)context, (void)offset, (void)error;
    for (size_t i = 0; i + 1 < count && (entries[i + 1] & LIBNBD_STATE_ZERO); i += 2)
        *(uint64_t *)zeros += entries[i];
    return 0;
}
// NOLINTEND(readability-non-const-parameter)

/* Every byte counts, since data need not start with a signature that anyone knows. */
static int scan(struct nbd_handle *nbd, uint8_t *buffer)
{
    uint64_t size = (uint64_t)nbd_get_size(nbd);
    for (uint64_t offset = 0, zeros; offset < size; offset += zeros) {
        zeros = 0;
        if (nbd_block_status(nbd, at_most(size - offset, SPAN_BYTES), offset,
                             (nbd_extent_callback){count_leading_zeros, &zeros, NULL}, 0))
            return -EIO;
        if (zeros)
            continue;
        zeros = at_most(size - offset, READ_BYTES);
        if (nbd_pread(nbd, buffer, zeros, offset, 0))
            return -EIO;
        if (buffer[0] || memcmp(buffer, buffer + 1, zeros - 1) != 0)
            return 0;
    }
    return 1;
}

int export_is_blank(const char *socket, struct problem *problem)
{
    uint8_t *buffer = malloc(READ_BYTES);
    struct nbd_handle *nbd = connect_local(socket);
    int blank = buffer && nbd ? scan(nbd, buffer) : -EIO;
    if (blank < 0)
        problem_set(problem, blank, "cannot tell whether the volume holds data: %s",
                    nbd_get_error() ? nbd_get_error() : "out of memory");
    export_disconnect(nbd);
    free(buffer);
    return blank;
}

void export_make_blank(const char *socket)
{
    struct nbd_handle *nbd = connect_local(socket);
    uint64_t size = nbd ? (uint64_t)nbd_get_size(nbd) : 0;
    for (uint64_t offset = 0; offset < size; offset += SPAN_BYTES)
        if (nbd_zero(nbd, at_most(size - offset, SPAN_BYTES), offset, 0))
            break;
    export_disconnect(nbd);
}
