/* SPDX-License-Identifier: BSD-3-Clause */
/* Tells how a policy differs from an earlier one, of which only an outline was kept. */
#ifndef REDOUBT_SNAPSHOTTER_POLICY_POLICY_OUTLINE_H
#define REDOUBT_SNAPSHOTTER_POLICY_POLICY_OUTLINE_H

#include "snapshotter/policy/policy.h"

#include <jansson.h>

/* It is stored unencrypted, so of each text it has only a checksum too short to confirm a guess. */
json_t *policy_outline(const struct policy *policy);

struct policy_change {
    char *text; /* to be freed; what weakens comes first. NULL if nothing differs */
    bool weakens, loses_route;
};

/* `before` is untrusted. */
struct policy_change policy_compare(const json_t *before, const json_t *after);

#endif
