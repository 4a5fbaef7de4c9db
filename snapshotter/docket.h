/* SPDX-License-Identifier: BSD-3-Clause */
/* What one round of judging works from, and what it can do about it. */
#ifndef REDOUBT_SNAPSHOTTER_DOCKET_H
#define REDOUBT_SNAPSHOTTER_DOCKET_H

#include "snapshotter/verdicts.h"

#include <errno.h>

struct docket {
    struct snapshot_list history;
    bool alarm_active;
    bool blindness_told;
    uint64_t lock_ms;                     /* for what an alarm needs */
    uint64_t reported_serial;             /* of the active alarm, unless detection raised it */
    uint64_t suspect_from, suspect_below; /* generations that an alarm has condemned */
    uint64_t settled_below;               /* acknowledged, or left behind by a rollback */
    const struct listed_snapshot *base;   /* what is settled ends with it; NULL if there is none */
};

/* Free its history also after a failure. */
int docket_load(struct control *control, struct docket *docket, struct problem *problem);

/* Whether an alarm has made it suspect, whatever it holds. */
bool docket_condemns(const struct docket *docket, const struct listed_snapshot *entry);

int docket_note(struct verdicts *verdicts, const struct listed_snapshot *entry,
                enum snapshot_verdict verdict, struct problem *problem);
int docket_raise(struct verdicts *verdicts, struct docket *docket,
                 const struct listed_snapshot *first, const char *reason, struct problem *problem);

/* block_verdicts.c */
int judge_by_blocks(struct verdicts *verdicts, struct docket *docket,
                    const struct listed_snapshot *entry, enum snapshot_verdict *verdict,
                    struct problem *problem);
int look_back_by_blocks(struct verdicts *verdicts, struct docket *docket, bool reported,
                        struct problem *problem);

/* file_verdicts.c. These may fail as files_are_unreadable describes. */
int judge_by_files(struct verdicts *verdicts, struct docket *docket,
                   const struct listed_snapshot *entry, enum snapshot_verdict *verdict,
                   struct problem *problem);
int weigh_at_rest(struct verdicts *verdicts, struct docket *docket, struct problem *problem);
int look_back_by_files(struct verdicts *verdicts, struct docket *docket, struct problem *problem);

static inline bool was_deleted(int error)
{
    return error == -ENOENT || error == -ESTALE;
}

#endif
