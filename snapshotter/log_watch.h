/* SPDX-License-Identifier: BSD-3-Clause */
/* Enters a change of policy in the log, and sends on whatever in the log weakens protection. */
#ifndef REDOUBT_SNAPSHOTTER_LOG_WATCH_H
#define REDOUBT_SNAPSHOTTER_LOG_WATCH_H

#include "control/client.h"
#include "snapshotter/notify/events.h"

/* Start it zeroed but for these three, which must outlive it. */
struct log_watch {
    struct control *control;
    const struct policy *policy;
    struct events *events;

    bool policy_compared;
    uint64_t after;          /* the number up to which it has looked */
    uint64_t spent_until_ms; /* each event moves this on, which slows down a flood */
};

/* With `urgent`, even during a flood. */
int log_watch_tend(struct log_watch *watch, bool urgent, struct problem *problem);

/* The next snapshotter cannot reach a route that its policy has lost, so this one must. */
void log_watch_hand_over(struct log_watch *watch, const struct policy *next);

#endif
