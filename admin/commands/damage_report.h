/* SPDX-License-Identifier: BSD-3-Clause */
/* What has been damaged since a snapshot, for `files damaged`, `recover` and `alarm show`. */
#ifndef REDOUBT_ADMIN_COMMANDS_DAMAGE_REPORT_H
#define REDOUBT_ADMIN_COMMANDS_DAMAGE_REPORT_H

#include "admin/commands/browsing.h"

struct damage_report {
    const struct listed_snapshot *since;
    enum deletions deletions;
    uint64_t damaged, leftovers, other_deletions, good_changes;
    json_t *folders; /* how many damaged files each has, by its escaped name */
};

/*
 * Goes from `since`, or else from the alarm's last clean snapshot, or else from the last that was
 * acknowledged, to the newest. Returns a negative errno. Clear the report also after a failure.
 */
int damage_trace(struct browsing *browsing, const struct listed_snapshot *since,
                 struct damage_report *report, struct problem *problem);

/* Count the items of the helper's "report" into the report at `context`, and then its result. */
void damage_count_item(void *context, json_t *item);
void damage_count_result(struct damage_report *report, const json_t *result);

/* All of that, without the files' names. */
int damage_summarise(struct browsing *browsing, const struct listed_snapshot *since,
                     struct damage_report *report, struct problem *problem);

void damage_print_folders(const struct damage_report *report); /* those that were hit most */
json_t *damage_describe(const struct damage_report *report);
void damage_clear(struct damage_report *report);

#endif
