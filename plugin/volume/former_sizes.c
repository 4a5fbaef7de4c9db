/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/former_sizes.h"

#include "common/bytes.h"
#include "volume/memo.h"

void former_sizes_load(struct volume *volume, uint64_t sizes[FORMER_SIZES])
{
    uint8_t part[8 * FORMER_SIZES];
    memo_read(volume, MEMO_FORMER_SIZES, part, sizeof part);
    for (size_t i = 0; i < FORMER_SIZES; i++)
        sizes[i] = get_le64(part + 8 * i);
}

int former_sizes_add(struct open_volume *opened, struct volume *volume, uint64_t size,
                     struct problem *problem)
{
    uint8_t part[8 * FORMER_SIZES];
    open_volume_lock_changes(opened);
    memo_read(volume, MEMO_FORMER_SIZES, part, sizeof part);
    if (get_le64(part) != size) /* as it is after a resize that was refused */
        memmove(part + 8, part, sizeof part - 8);
    put_le64(part, size);
    const int error = memo_write(volume, MEMO_FORMER_SIZES, part, sizeof part, problem);
    open_volume_unlock_changes(opened);
    return error;
}
