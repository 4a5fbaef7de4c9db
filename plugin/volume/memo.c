/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/memo.h"

#include <string.h>

void memo_read(struct volume *volume, enum memo_part offset, uint8_t *part, size_t length)
{
    uint8_t memo[VOLUME_MEMO_BYTES];
    volume_get_memo(volume, memo);
    memcpy(part, memo + offset, length);
}

int memo_write(struct volume *volume, enum memo_part offset, const uint8_t *part, size_t length,
               struct problem *problem)
{
    uint8_t memo[VOLUME_MEMO_BYTES];
    volume_get_memo(volume, memo);
    if (memcmp(memo + offset, part, length) == 0)
        return 0;
    memcpy(memo + offset, part, length);
    return volume_set_memo(volume, memo, problem);
}
