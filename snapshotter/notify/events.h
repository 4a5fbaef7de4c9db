/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells of what happened: in the log, in the event history and by every route. Thread-safe. */
#ifndef REDOUBT_SNAPSHOTTER_NOTIFY_EVENTS_H
#define REDOUBT_SNAPSHOTTER_NOTIFY_EVENTS_H

#include "snapshotter/notify/courier.h"

struct events;

/* NULL without a thread. `policy` must outlive it. */
struct events *events_new(const struct policy *policy, const char *volume_path,
                          const char *volume_name);

/* Gives what is under way a few seconds to arrive. Takes NULL. */
void events_free(struct events *events);

/* Takes `details`, an object of further members, which may be NULL. */
void events_tell(struct events *events, const char *event, json_t *details, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* To the log alone. */
void events_log(const struct events *events, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

struct courier *events_courier(const struct events *events);

/* What `redoubt notify test` sends. */
json_t *event_for_test(const char *volume_name);

#endif
