/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells of what no job's failure shows: a volume that fills, and a replica that is not kept up. */
#ifndef REDOUBT_SNAPSHOTTER_LAPSES_H
#define REDOUBT_SNAPSHOTTER_LAPSES_H

#include "snapshotter/notify/events.h"

/* Often, with a fresh status. Each is told when it begins, and weekly while it lasts. */
void lapses_tell(struct events *events, const json_t *status);

#endif
