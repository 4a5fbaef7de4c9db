/* SPDX-License-Identifier: BSD-3-Clause */
#include "stream/stream_losses.h"

#include "common/bytes.h"

void losses_add(struct losses *losses, const struct frame *frame, uint64_t size)
{
    if (!frame_is_loss(frame))
        return;
    const uint64_t offset = frame->block * BLOCK_BYTES;
    const struct lost_range range = {frame->type == FRAME_LOST_PART, offset,
                                     min_u64(frame->count * BLOCK_BYTES, excess(size, offset))};
    struct lost_range *last = losses->listed ? &losses->ranges[losses->listed - 1] : NULL;
    losses->bytes += range.length;
    if (last && last->map == range.map && last->offset + last->length == offset)
        last->length += range.length;
    else if (losses->listed < LOSSES_LISTED_MAX)
        losses->ranges[losses->listed++] = range;
}
