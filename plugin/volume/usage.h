/* SPDX-License-Identifier: BSD-3-Clause */
/* Which versions hold a volume's space. Figures count data and map, as stored. No key is needed. */
#ifndef REDOUBT_VOLUME_USAGE_H
#define REDOUBT_VOLUME_USAGE_H

#include "store/api/versions.h"

struct deletion_forecast {
    uint64_t freed_bytes; /* beyond what deletions already under way will free */
    bool deferred;        /* two branches grew from it: nothing is freed until one of them goes */
};

/* What deleting a snapshot or clone would free, locked or not. Its cost follows the change. */
int usage_forecast_deletion(struct volume *volume, struct version_id version,
                            struct deletion_forecast *forecast, struct problem *problem);

struct held_usage {
    uint64_t history_bytes; /* deleting every snapshot would free this much */
    uint64_t locked_bytes;  /* the part of it that stays until locks end */
    bool estimated;         /* from a sample, as there was too much to count quickly */
};

/* Lists the catalog and reads about 8,000 map nodes at most, whatever the volume's size. */
int usage_held(struct volume *volume, struct held_usage *held, struct problem *problem);

/* What a head shares with snapshots, and so the new space that rewriting all of it would take. */
int usage_shared(struct volume *volume, struct version_id head, uint64_t *bytes,
                 struct problem *problem);

#endif
