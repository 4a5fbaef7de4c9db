/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/host.h"

#include "store/puncher.h"
#include "store/reserve.h"

#include <errno.h>

#define LOOK_INTERVAL_MS 500
#define CHECKPOINT_MARGIN_BYTES ((uint64_t)64 << 20)
#define SHORT_BYTES ((uint64_t)1 << 30)

bool host_copies_on_write(const struct volume *volume)
{
    return volume->io->copies_on_write || volume->overwrite_refused;
}

void host_note_refusal(struct volume *volume)
{
    if (!atomic_exchange(&volume->overwrite_refused, true))
        report(&volume->reporter,
               "the filesystem under the volume is full, and refuses even space that it had set "
               "aside; free space there, or delete its own snapshots or copies of the file");
}

/* The recovery reserve is part of it, so that a rollback still makes room for a filesystem. */
static uint64_t margin_bytes(const struct volume *volume)
{
    return CHECKPOINT_MARGIN_BYTES + volume->super.recovery_held * PAGE_BYTES;
}

int host_admit_write(struct volume *volume)
{
    if (!host_copies_on_write(volume))
        return 0;
    const uint64_t host_bytes = io_room(volume->io);
    volume_lock(volume);
    const bool fits = host_bytes >= margin_bytes(volume) + CHUNK_BLOCKS * PAGE_BYTES;
    volume_unlock(volume);
    return fits ? 0 : -ENOSPC;
}

uint64_t host_room_for_writes(const struct volume *volume, uint64_t host_bytes)
{
    const struct allocator *allocator = &volume->allocator;
    const uint64_t reserved = reserve_floor(volume, URGENCY_WRITE) + reserve_committed(volume);
    const uint64_t pages =
        allocator->bitmap.free_pages + allocator_obtainable(allocator, host_bytes);
    const uint64_t room = volume->checkpoint.stalled ? 0 : excess(pages, reserved) * PAGE_BYTES;
    return host_copies_on_write(volume) ? min_u64(room, excess(host_bytes, margin_bytes(volume)))
                                        : room;
}

/* A host is short if it has little, or less than lies unused in the volume. */
void host_look(struct volume *volume)
{
    struct allocator *allocator = &volume->allocator;
    volume_unlock(volume);
    const uint64_t host_bytes = io_room(volume->io);
    volume_lock(volume);
    volume->puncher.host_is_short =
        host_bytes < max_u64(SHORT_BYTES, allocator_available(allocator) * PAGE_BYTES);
    if (host_bytes / PAGE_BYTES >= allocator->bitmap.geometry.group_pages)
        allocator->host_is_full = false;
    if (volume->full && !allocator->host_is_full)
        volume->full = !reserve_has_room(volume);
}

void host_watch(struct volume *volume)
{
    const uint64_t now = volume_clock(volume, NULL);
    if (now - volume->host_seen_at_ms < LOOK_INTERVAL_MS)
        return;
    volume->host_seen_at_ms = now;
    host_look(volume);
    puncher_relieve_host(volume);
}
