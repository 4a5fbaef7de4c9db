/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Takes a ledger through the snapshots, and on to the live files. Every file is looked at only at
 * the two ends. That stretch is then halved again and again, and each half looks only at what
 * changed in the whole. Each snapshot is mounted once.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_FOLLOW_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_FOLLOW_H

#include "admin/fileserver/restore/plan.h"

struct follower;

struct follower *follower_new(struct plan *plan, struct ledger *ledger);
void follower_free(struct follower *follower); /* unmounts the trees that the ledger has */

/* Once, from that index in the line. A label is an index plus 1; the live files come last. */
int follower_run(struct follower *follower, unsigned first, struct problem *problem);

#endif
