/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns what happened to the alarm into events. `status` is a result of "alarm.status". */
#ifndef REDOUBT_SNAPSHOTTER_ANNOUNCE_H
#define REDOUBT_SNAPSHOTTER_ANNOUNCE_H

#include "snapshotter/notify/events.h"
#include "snapshotter/snapshot_list.h"

bool announcement_is_due(const json_t *status);

/* What has been told, for as long as the volume fails to remember it. Start it zeroed. */
struct announced {
    uint64_t serial, losses;
};

/* Reloads `history`, to name the last clean snapshot. */
int announce(struct control *control, struct events *events, struct snapshot_list *history,
             const json_t *status, struct announced *unremembered, struct problem *problem);

#endif
