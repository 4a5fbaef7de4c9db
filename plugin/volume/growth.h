/* SPDX-License-Identifier: BSD-3-Clause */
/* When a volume will be full, from about a sample a day of the space that it uses. */
#ifndef REDOUBT_VOLUME_GROWTH_H
#define REDOUBT_VOLUME_GROWTH_H

#include "common/units.h"
#include "volume/open_volume.h"

#define GROWTH_SAMPLES 16
#define DAYS_LEFT_MAX 3650    /* stands for a volume that is not filling */
#define DAYS_LEFT_WARNING 30U /* time enough to order a disk */

struct growth_sample {
    uint64_t wall_ms;
    uint64_t used_bytes;
    uint64_t data_bytes; /* the part of it that holds the present contents; the rest is history */
};

struct growth {
    struct growth_sample samples[GROWTH_SAMPLES]; /* oldest first */
    unsigned count;
};

/* Adds it if a day has passed. A date that has gone back by more than that starts afresh. */
void growth_add(struct growth *growth, struct growth_sample sample);

/* `unwritten_bytes` is how much the contents can still grow, as the volume's size limits them. */
uint64_t growth_days_left(const struct growth *growth, uint64_t room_bytes,
                          uint64_t unwritten_bytes);

/* The same two for the samples in a volume's memo. Recording is cheap unless one is due. */
void growth_record(struct open_volume *opened, struct volume *volume);
uint64_t growth_forecast(struct volume *volume, const struct volume_status *status);

struct phrase days_in_words(uint64_t days); /* about 12 days */

#endif
