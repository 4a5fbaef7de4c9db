/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/blank.h"

#include "common/bytes.h"

#include <errno.h>
#include <linux/fs.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#define READ_BYTES ((uint64_t)1 << 20)
#define SPAN_BYTES ((uint64_t)1 << 30)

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
    const bool tells_holes = nbd_can_meta_context(nbd, LIBNBD_CONTEXT_BASE_ALLOCATION) == 1;
    for (uint64_t offset = 0, zeros; offset < size; offset += zeros) {
        zeros = 0;
        if (tells_holes &&
            nbd_block_status(nbd, min_u64(size - offset, SPAN_BYTES), offset,
                             (nbd_extent_callback){count_leading_zeros, &zeros, NULL}, 0))
            return -EIO;
        if (zeros)
            continue;
        zeros = min_u64(size - offset, READ_BYTES);
        if (nbd_pread(nbd, buffer, zeros, offset, 0))
            return -EIO;
        if (!all_zero(buffer, zeros))
            return 0;
    }
    return 1;
}

int export_is_blank(struct nbd_handle *nbd, struct problem *problem)
{
    uint8_t *buffer = malloc(READ_BYTES);
    const int blank = buffer ? scan(nbd, buffer) : -EIO;
    if (blank < 0)
        problem_set(problem, blank, "cannot tell whether the volume holds data: %s",
                    buffer ? nbd_get_error() : "out of memory");
    free(buffer);
    return blank;
}

/* What is discarded from a volume reads as zeros. */
void device_make_blank(int device, uint64_t size)
{
    (void)ioctl(device, BLKDISCARD, (uint64_t[]){0, size});
}
