/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether a bridge may have lost writes, and telling its server so. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_LOSSES_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_LOSSES_H

#include "admin/fileserver/attach/run_state.h"
#include "common/lease_sector.h"

/* Looks for parts that have ended, so call it only while all of them should run. */
enum loss_cause losses_check(const struct run_state *state);

/* The same, and tells the server unless it has been `reported` already, which this updates. */
enum loss_cause losses_report(const struct run_state *state, enum loss_cause *reported);

/* The relay may not have seen why. A better cause, if one is known, stays. */
void losses_note_failed_sync(const struct run_state *state);

/*
 * After bridge_stop: gives the lease back and says what was lost. Without `had_saves`, whatever
 * failed held nobody's data. A server that is away draws its own conclusion at the next attach.
 */
enum loss_cause losses_conclude(const struct run_state *state, bool had_saves);

#endif
