/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the versions around a lost map node still know of it. Births decide what is freed, so a
 * rebuilt node must hold the very entries that its descendants inherited from it. For use while a
 * check holds the volume still and no version is half removed.
 */
#ifndef REDOUBT_STORE_CHECK_RELATIVES_H
#define REDOUBT_STORE_CHECK_RELATIVES_H

#include "store/volume_state.h"

struct relatives {
    struct volume *volume;
    uint64_t birth;  /* of the lost node */
    uint32_t parent; /* of the oldest version that has it, or SLOT_NONE */
    uint32_t *heirs; /* that version's descendants, as slots; the caller frees it */
    uint32_t heir_count;
};

/* With the lock held. `slot` is any version that has the node. */
int relatives_find(struct relatives *relatives, struct volume *volume, uint32_t slot,
                   uint64_t birth);

/* One node, at the lost one's place or below it. */
struct relatives_node {
    uint8_t inherited[PAGE_BYTES]; /* the entries that some heir still has; zeros for the rest */
    uint8_t parents[PAGE_BYTES];   /* the parent's node there; zeros if it is absent or lost */
    struct ref parents_ref;
};

/*
 * Without the lock. -EAGAIN if the disk fails to read an heir's node, which may come back with
 * entries that were not heeded. -ECANCELED if the check has given way.
 */
int relatives_read(const struct relatives *relatives, struct place place,
                   struct relatives_node *found);

#endif
