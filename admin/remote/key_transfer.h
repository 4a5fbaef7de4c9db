/* SPDX-License-Identifier: BSD-3-Clause */
/* Bringing a replica's key slots, table and links up to date, whether or not a snapshot is due. */
#ifndef REDOUBT_ADMIN_REMOTE_KEY_TRANSFER_H
#define REDOUBT_ADMIN_REMOTE_KEY_TRANSFER_H

#include "admin/remote/inventory.h"

/* Release 1.0.0 does not, and refuses what tells of one. */
bool knows_key_tables(const struct inventory *side);

/* Sends what the lists show that the replica lacks. With `again`, the slots in any case. */
int keys_pass_on(struct peer *peer, const struct inventory *source, const struct inventory *replica,
                 bool again, struct problem *problem);

/* Whether the replica has all the source's links, and its table. */
bool keys_are_current(const struct inventory *source, const struct inventory *replica);

#endif
