/* SPDX-License-Identifier: BSD-3-Clause */
#include "ops/tree_job.h"

#include "volume/describe.h"

static bool report_stage(void *context, uint64_t done, uint64_t total)
{
    const struct call_stage *stage = context;
    return call_progress(stage->call, stage->name, done, total);
}

struct progress stage_progress(struct call_stage *stage)
{
    return (struct progress){stage, report_stage};
}

json_t *name_version(const struct call *call, const struct version_info *info)
{
    static const char *const kinds[] = {
        [VERSION_HEAD] = "volume",       [VERSION_CLONE] = "clone",
        [VERSION_SNAPSHOT] = "snapshot", [VERSION_INCOMING] = "incoming",
        [VERSION_HIDDEN] = "deleted",
    };
    const char *name =
        info->kind == VERSION_HEAD ? open_volume_name(call->opened) : info->record.name;
    return json_pack("{s:s, s:o}", "kind", kinds[info->kind], "name", describe_text(name));
}
