/* SPDX-License-Identifier: BSD-3-Clause */
/* The events that have yet to arrive, and by which routes. They outlast restarts. The caller locks.
 */
#ifndef REDOUBT_SNAPSHOTTER_NOTIFY_OUTBOX_H
#define REDOUBT_SNAPSHOTTER_NOTIFY_OUTBOX_H

#include "snapshotter/notify/delivery.h"

#include <glib.h>

#define OUTBOX_LETTERS_MAX 200

struct letter {
    json_t *event;
    unsigned routes; /* a bit for each that has yet to take it */
    unsigned busy;   /* and for each that is trying now */
    bool once;       /* a test or heartbeat, which is neither stored nor tried again */
    unsigned failures[ROUTES_MAX];
    uint64_t due_ms[ROUTES_MAX];
};

/* Start it zeroed, with `routes` and `route_count` set. */
struct outbox {
    struct event_route routes[ROUTES_MAX];
    unsigned route_count;
    GPtrArray *letters; /* oldest first */
    json_t *memory;     /* an object of whatever else is to outlast a restart */
};

/* `path` may be NULL. After an error the outbox is empty, but can be used. */
int outbox_load(struct outbox *outbox, const char *path, struct problem *problem);
char *outbox_text(const struct outbox *outbox); /* what to store, to be freed */
void outbox_free(struct outbox *outbox);

unsigned outbox_routes_of_kinds(const struct outbox *outbox, unsigned kinds); /* a bit for each */

/* The routes on which an event is stored and tried until it arrives. */
#define LASTING_KINDS (1U << ROUTE_MAIL | 1U << ROUTE_WEBHOOK | 1U << ROUTE_HOOK)

/* Returns whether the oldest that matters least had to make room. */
bool outbox_add(struct outbox *outbox, json_t *event, unsigned routes, bool once);

/* What that route should try now, or NULL: an alarm or a test first, and else the oldest. */
struct letter *outbox_next(const struct outbox *outbox, unsigned route, uint64_t now_ms);

/* That route is done with it. The last one frees it. */
void outbox_settle(struct outbox *outbox, struct letter *letter, unsigned route);

#endif
