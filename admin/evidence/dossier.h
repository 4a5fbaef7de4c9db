/* SPDX-License-Identifier: BSD-3-Clause */
/* What a report is made from: a volume's state now, and its log over a period of whole UTC days. */
#ifndef REDOUBT_ADMIN_EVIDENCE_DOSSIER_H
#define REDOUBT_ADMIN_EVIDENCE_DOSSIER_H

#include "common/members.h"
#include "common/units.h"
#include "control/client.h"

#include <string.h>

#define DOSSIER_DAYS_MAX 1830

struct dossier {
    json_t *status, *snapshots;
    json_t *entries, *faults; /* of the whole log */
    json_t *alarms;           /* [{raised, acknowledged}] of log entries, as far as in the period */
    uint64_t now_ms;
    uint64_t began_ms;  /* when the volume was made */
    uint64_t first_day; /* counted from 1970; not before that */
    unsigned days;
};

/* Needs no key. Free it whatever the result. */
int dossier_load(struct control *control, uint64_t first_day, uint64_t last_day,
                 struct dossier *dossier, struct problem *problem);
void dossier_free(struct dossier *dossier);

static inline bool entry_is(const json_t *entry, const char *event)
{
    return strcmp(member_text(entry, "event"), event) == 0;
}

static inline bool entry_failed(const json_t *entry)
{
    return json_is_false(json_object_get(entry, "ok"));
}

/* The period's next entry of that event, or of any with NULL. Start `place` at 0. */
const json_t *dossier_next(const struct dossier *dossier, const char *event, size_t *place);

enum day_mark {
    DAY_GOOD = 1,
    DAY_BAD = 2,
};

/* Days and not runs, since the log keeps only the first few of each day for long. */
struct calendar {
    uint8_t marks[DOSSIER_DAYS_MAX];
    unsigned good_days, bad_days;
    unsigned missed_days, longest_gap;
    const json_t *last_good, *last; /* each may be NULL */
};

/* `destination` is NULL for all. */
void dossier_calendar(const struct dossier *dossier, const char *event, const char *destination,
                      struct calendar *calendar);

/*
 * Finds the next run of days without a success, from `*day` on, and returns its length or 0. Today
 * and the volume's first day are not whole, and so in no gap.
 */
unsigned calendar_next_gap(const struct dossier *dossier, const struct calendar *calendar,
                           unsigned *day);

/* For a reader who is no engineer. */
struct phrase plain_date(uint64_t wall_ms); /* 5 Apr 2031 */
struct phrase plain_time(uint64_t wall_ms); /* 5 Apr 2031, 06:07 */
struct phrase plain_duration(uint64_t ms);  /* 3 days */
struct phrase plain_count(uint64_t count, const char *noun);

#endif
