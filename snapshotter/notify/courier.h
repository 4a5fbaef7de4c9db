/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The thread that empties the outbox. Routes work side by side, each on one event at a time. An
 * event that fails is tried again later and holds up no other. Thread-safe, and no call waits for a
 * route.
 */
#ifndef REDOUBT_SNAPSHOTTER_NOTIFY_COURIER_H
#define REDOUBT_SNAPSHOTTER_NOTIFY_COURIER_H

#include "snapshotter/policy/policy.h"

#include <jansson.h>

struct courier;

/* NULL without a thread. With no `outbox_path` nothing is stored. All three must outlive it. */
struct courier *courier_start(const struct policy *policy, const char *volume_name,
                              const char *outbox_path);

/* Gives what is under way a few seconds to arrive. Takes NULL. */
void courier_stop(struct courier *courier);

enum errand {
    ERRAND_EVENT, /* stored before the call returns, and tried until it arrives */
    ERRAND_HEARTBEAT,
    ERRAND_TEST, /* once on every route */
};

void courier_send(struct courier *courier, enum errand errand, json_t *event);

/*
 * An array with an object for each route: its `name`, how many events are `waiting`, its `error` or
 * null, for how long it has been failing as `failing_ms`, and whether it is still `testing` or else
 * the latest `test_error` or null.
 */
json_t *courier_report(struct courier *courier);

/* Numbers that are stored with the outbox. 0 until set. */
uint64_t courier_recall(struct courier *courier, const char *key);
void courier_remember(struct courier *courier, const char *key, uint64_t value);

#endif
