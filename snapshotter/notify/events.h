/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells of what happened: in the log, in the event history and to the hook. Thread-safe. */
#ifndef REDOUBT_SNAPSHOTTER_NOTIFY_EVENTS_H
#define REDOUBT_SNAPSHOTTER_NOTIFY_EVENTS_H

#include "snapshotter/policy/policy.h"

#include <jansson.h>

struct events;

/* NULL if out of memory. `policy` must outlive it. */
struct events *events_new(const struct policy *policy, const char *volume_path,
                          const char *volume_name);

/* Gives hooks that still run a few seconds to finish. Takes NULL. */
void events_free(struct events *events);

/* Takes `details`, an object of further members, which may be NULL. */
void events_tell(struct events *events, const char *event, json_t *details, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* To the log alone. */
void events_log(const struct events *events, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Call it now and then: it starts the hook for the next event once the last has ended. */
void events_run_hooks(struct events *events);

#endif
