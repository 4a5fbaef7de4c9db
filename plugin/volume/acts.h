/* SPDX-License-Identifier: BSD-3-Clause */
/* An open volume's log, with the pin that the memo keeps for it. */
#ifndef REDOUBT_VOLUME_ACTS_H
#define REDOUBT_VOLUME_ACTS_H

#include "log/logbook.h"
#include "volume/open_volume.h"

/*
 * In all of these `volume` has been entered, or is NULL if it does not open. Never hold
 * open_volume_lock_changes.
 */
struct log_pin acts_pin(struct volume *volume);
int acts_record(struct open_volume *opened, struct volume *volume, const struct log_act *act);
int acts_news(struct open_volume *opened, struct volume *volume, uint64_t *after, json_t *news);

#endif
