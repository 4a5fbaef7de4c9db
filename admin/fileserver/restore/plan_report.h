/* SPDX-License-Identifier: BSD-3-Clause */
/* What `redoubt restore` tells of its plan and of the result. */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_PLAN_REPORT_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_PLAN_REPORT_H

#include "admin/fileserver/restore/apply.h"

#include <jansson.h>

size_t plan_count(const struct plan *plan, enum item_outcome outcome);

/* Of which files are to come back, be set aside and be deleted. */
struct plan_digest {
    char text[33];
};
struct plan_digest plan_digest(const struct plan *plan);

/* Unless `whole`, a long list is cut short. */
void report_plan(const struct plan *plan, bool whole);
void report_result(const struct plan *plan, const struct applied *applied, const char *mountpoint);

/* On standard error: how to get the room that was missing. */
void report_lack_of_room(const struct plan *plan);
void report_full_volume(const struct plan *plan); /* nothing, unless an item failed for that */

/* `applied` may be NULL. Of more than `limit` files, those that failed are named first. */
json_t *report_json(const struct plan *plan, const struct applied *applied, uint64_t limit);

#endif
