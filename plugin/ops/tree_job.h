/* SPDX-License-Identifier: BSD-3-Clause */
/* What the operations over whole trees share. */
#ifndef REDOUBT_OPS_TREE_JOB_H
#define REDOUBT_OPS_TREE_JOB_H

#include "ops/operation.h"
#include "volume/progress.h"

/* Passes a job's progress on to the caller, and the caller's cancellation back to the job. */
struct call_stage {
    struct call *call;
    const char *name;
};

/* `stage` must outlive the result. */
struct progress stage_progress(struct call_stage *stage);

/* {kind, name}, where kind is "volume", "clone", "snapshot" or "incoming". */
json_t *name_version(const struct call *call, const struct version_info *info);

#endif
