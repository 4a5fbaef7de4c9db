/* SPDX-License-Identifier: BSD-3-Clause */
/* The one judgement of a volume, which `status --check`, the metrics and the heartbeat all give. */
#ifndef REDOUBT_SNAPSHOTTER_HEALTH_H
#define REDOUBT_SNAPSHOTTER_HEALTH_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* These are the exit statuses of a Nagios plugin too. */
enum health_state {
    STATE_OK,
    STATE_WARNING,
    STATE_CRITICAL,
    STATE_UNKNOWN,
};

struct health_check {
    enum health_state state;
    char text[4096];
};

struct health_limits {
    bool expect_served;
    uint64_t snapshot_age_ms; /* 0 for the default */
};

/* `status` is the admin's result of that operation. `limits` may be NULL. */
void health_judge(const json_t *status, const struct health_limits *limits,
                  struct health_check *check);

/* Adds a finding to a check, which starts zeroed. */
void health_add(struct health_check *check, enum health_state state, const char *what,
                const char *detail);

#endif
