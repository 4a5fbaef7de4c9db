/* SPDX-License-Identifier: BSD-3-Clause */
/* How an operation enters what it has done in the volume's log. */
#ifndef REDOUBT_OPS_RECORDING_H
#define REDOUBT_OPS_RECORDING_H

#include "crypto/keyslots.h"
#include "ops/operation.h"

/*
 * Call it after the act, without open_volume_lock_changes. Takes `details`, which may be NULL. The
 * act stands whatever becomes of the entry, so a failure is only a notice.
 */
void call_record(struct call *call, const char *event, json_t *details);

/* Records key-changed, unless they are the same. */
void call_record_slots(struct call *call, const struct keyslots *before,
                       const struct keyslots *after);

#endif
