/* SPDX-License-Identifier: BSD-3-Clause */
/* That an attachment may have lost writes. The volume remembers it until an admin acknowledges. */
#ifndef REDOUBT_VOLUME_WRITE_LOSS_H
#define REDOUBT_VOLUME_WRITE_LOSS_H

#include "common/lease_sector.h"
#include "volume/alarm_state.h"

/* Takes open_volume_lock_changes. A writer's loss from one cause counts once, however often it is
 * reported. */
int write_loss_record(struct open_volume *opened, struct volume *volume, uint64_t writer,
                      enum loss_cause cause);

static inline bool write_loss_stands(const struct write_loss *loss)
{
    return loss->count > loss->acknowledged;
}

/* The latest one, or null if there has been none. */
json_t *write_loss_describe(const struct write_loss *loss);

#endif
