/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What is told because time has passed, so that silence means health: reminders of an alarm, the
 * digest, the heartbeat, and a server or route that stays away. Also the check-in with the server.
 */
#ifndef REDOUBT_SNAPSHOTTER_BULLETINS_H
#define REDOUBT_SNAPSHOTTER_BULLETINS_H

#include "control/client.h"
#include "snapshotter/jobs.h"
#include "snapshotter/notify/events.h"

#include <stdatomic.h>

/* Start it zeroed but for the first five members, and `in_touch_ms`, which is the present. */
struct bulletins {
    struct control *control;
    const struct policy *policy;
    struct events *events;
    const char *volume_name;
    const struct jobs *jobs;

    _Atomic uint64_t in_touch_ms; /* when the server last answered, and had its key */
    uint64_t next_check_in_ms, next_heartbeat_ms;
    uint64_t test;        /* the latest that was asked for */
    unsigned told_routes; /* a bit for each whose failure has been told of */
    bool told_away;
};

/*
 * Often, with the reply of alarm.status, and an object of what fails and why. `protecting` is false
 * while the key is away.
 */
int bulletins_tend(struct bulletins *bulletins, const json_t *reply, json_t *failures,
                   bool protecting, struct problem *problem);

/* Often, from another thread: that one waits for as long as the server is frozen. */
void bulletins_watch_server(struct bulletins *bulletins);

#endif
