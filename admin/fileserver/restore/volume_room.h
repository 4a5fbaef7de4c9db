/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The room in the volume under the share. Root can write more than that, and then every save would
 * wait, so a restore keeps count by itself. Deleting a file gives room only if no snapshot holds
 * it.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_VOLUME_ROOM_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_VOLUME_ROOM_H

#include "admin/fileserver/restore/plan.h"

/* The most that a volume keeps for the filesystem's journal. New room refills that first. */
#define VOLUME_CUSHION_MAX ((uint64_t)128 << 20)

/* What files may take. It counts only what has been synced. UINT64_MAX if it is not known. */
uint64_t volume_room(const struct plan *plan);

/* The same, once the reports of it have stopped rising. */
uint64_t volume_room_settled(const struct plan *plan);

uint64_t volume_room_of(const struct plan_item *item);

/* How much more capacity is sure to be enough for items that take `bytes`. */
uint64_t volume_capacity_for(uint64_t bytes);

#endif
