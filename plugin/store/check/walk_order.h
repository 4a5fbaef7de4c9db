/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The order in which a census takes the versions, chosen so that it can be resumed after history
 * has changed. A deleted version leaves its blocks to its child, which is younger. So the snapshots
 * go by age, and nothing unchecked can move to one that is done. Each head follows, together with
 * the hidden versions right under it: these hold it still, and do not outlast the census.
 */
#ifndef REDOUBT_STORE_CHECK_WALK_ORDER_H
#define REDOUBT_STORE_CHECK_WALK_ORDER_H

#include "store/check/tree_walk.h"

struct stop {
    struct census_position position; /* at its block 0 */
    uint32_t slot;
    enum version_kind kind;
};

struct itinerary {
    struct stop *stops; /* to be freed */
    uint32_t count;
};

/* Called without the lock. */
int itinerary_plan(const struct census *census, struct itinerary *itinerary);

/* Compares the versions of two positions, as strcmp does. */
int itinerary_order(const struct census_position *a, const struct census_position *b);

/*
 * The block up to which a census that came to `reached` checked what the version has from
 * `reached->generation` and before. VOLUME_BLOCKS_MAX if it can be passed over altogether.
 */
uint64_t itinerary_checked(const struct stop *stop, const struct census_position *reached);

#endif
