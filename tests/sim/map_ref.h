/* SPDX-License-Identifier: BSD-3-Clause */
/* A look inside the store, for tests that damage one chosen node. */
#ifndef REDOUBT_TESTS_SIM_MAP_REF_H
#define REDOUBT_TESTS_SIM_MAP_REF_H

#include "store/api/transfer.h"

/* The ref of a version's node of that level above a leaf. All zeros if there is no way to it. */
struct ref map_ref(struct volume *volume, struct version_id id, unsigned level, uint64_t leaf);

#endif
