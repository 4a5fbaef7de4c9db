/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/restore/volume_room.h"

#include "common/bytes.h"
#include "common/units.h"

#define MAP_SHARE 16 /* at most, of the room, goes to the volume's map */
#define BYTES_TO_SPARE ((uint64_t)4 << 20)
#define BYTES_PER_FILE ((uint64_t)12 << 10) /* its last block, its inode and the journal */
#define POLL_MS 300                         /* more than the relay takes between two reports */

uint64_t volume_room(const struct plan *plan)
{
    const struct bridge_status bridge = bridge_status(&plan->attachment->state);
    if (!bridge.writer)
        return UINT64_MAX;
    return excess(bridge.room_bytes, bridge.room_bytes / MAP_SHARE + BYTES_TO_SPARE);
}

uint64_t volume_room_settled(const struct plan *plan)
{
    uint64_t before, room = volume_room(plan);
    do {
        before = room;
        sleep_ms(POLL_MS);
        room = volume_room(plan);
    } while (room > before && !interrupted());
    return room;
}

uint64_t volume_room_of(const struct plan_item *item)
{
    return item->bytes + BYTES_PER_FILE;
}

uint64_t volume_capacity_for(uint64_t bytes)
{
    bytes += BYTES_TO_SPARE;
    return bytes + bytes / (MAP_SHARE - 1) + VOLUME_CUSHION_MAX;
}
