/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The order in which a check takes the versions, chosen so that it can be resumed after history
 * has changed. A deleted version leaves its blocks to its child, which is younger. So the snapshots
 * go by age, and nothing unchecked can move to one that is done. Each head follows, together with
 * the hidden versions right under it: these hold it still, and do not outlast the check.
 */
#ifndef REDOUBT_STORE_CHECK_WALK_ORDER_H
#define REDOUBT_STORE_CHECK_WALK_ORDER_H

#include "store/check/tree_walk.h"

struct walk_stop {
    struct check_position position; /* at its block 0 */
    uint32_t slot;
    enum version_kind kind;
};

struct walk_order {
    struct walk_stop *stops; /* to be freed */
    uint32_t count;
};

/* Called without the lock. */
int walk_order_plan(const struct store_check *check, struct walk_order *order);

/* Compares the versions of two positions, as strcmp does. */
int walk_order_compare(const struct check_position *a, const struct check_position *b);

/*
 * The block up to which a check that came to `reached` checked what the version has from
 * `reached->generation` and before. VOLUME_BLOCKS_MAX if it can be passed over altogether.
 */
uint64_t walk_order_checked(const struct walk_stop *stop, const struct check_position *reached);

#endif
