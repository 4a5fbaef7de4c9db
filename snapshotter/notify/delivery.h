/* SPDX-License-Identifier: BSD-3-Clause */
/* The routes by which events leave, and one attempt on one of them, which is a child process. */
#ifndef REDOUBT_SNAPSHOTTER_NOTIFY_DELIVERY_H
#define REDOUBT_SNAPSHOTTER_NOTIFY_DELIVERY_H

#include "snapshotter/policy/policy.h"

#include <jansson.h>
#include <sys/types.h>

enum route_kind {
    ROUTE_MAIL,
    ROUTE_WEBHOOK,
    ROUTE_HOOK,
    ROUTE_HEARTBEAT,
    ROUTE_SYSLOG,
};

/* Each address is a route, so that one which is refused keeps nothing from the others. */
#define ROUTES_MAX (MAIL_ADDRESSES_MAX + 4)

struct event_route {
    enum route_kind kind;
    char name[272]; /* "webhook", or "mail to ADDRESS" */
};

unsigned routes_of(const struct policy *policy, struct event_route routes[ROUTES_MAX]);

/* Start it zeroed, and use it again for the same route. */
struct delivery {
    pid_t pid;
    int errors;
    uint64_t deadline_ms;
};

int delivery_start(struct delivery *delivery, const struct policy *policy,
                   const struct event_route *route, const json_t *event, struct problem *problem);

/* 0 once it has arrived, -EINPROGRESS, or another error with the reason. Never waits long. */
int delivery_poll(struct delivery *delivery, struct problem *problem);
void delivery_abandon(struct delivery *delivery);

/* In one write, so that the lines of volumes that share a file do not mix. */
bool write_json_line(int descriptor, const json_t *value);

#endif
