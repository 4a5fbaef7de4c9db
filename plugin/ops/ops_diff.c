/* SPDX-License-Identifier: BSD-3-Clause */
/* The difference of two versions, and the checkpoint that brings a head up to date for it. */
#include "ops/tree_job.h"

#include "volume/describe.h"
#include "volume/diff.h"

#include <errno.h>
#include <string.h>

#define DIFF_PAGE_EXTENTS 4096

/* As in export names: NAME or @NAME is a snapshot, +NAME a clone, and @ alone the volume itself. */
static int find_operand(struct call *call, const char *name, struct version_info *info)
{
    if (name[0] == '+')
        return version_find(call->volume, VERSION_CLONE, name + 1, info, call->problem);
    if (strcmp(name, "@") == 0)
        return version_find(call->volume, VERSION_HEAD, "", info, call->problem);
    return version_find(call->volume, VERSION_SNAPSHOT, name + (name[0] == '@'), info,
                        call->problem);
}

static int list_extents(struct call *call, struct diff *diff, size_t limit)
{
    json_t *extents = json_array();
    if (json_object_set_new(call->result, "extents", extents) != 0)
        return -ENOMEM;

    struct changed_extent extent;
    int more;
    while ((more = diff_next(diff, &extent)) > 0) {
        if (json_array_size(extents) == limit)
            return call_reply(call, "{s:I}", "next_offset", (json_int_t)extent.offset);
        json_t *item = json_pack("{s:I, s:I, s:s}", "offset", (json_int_t)extent.offset, "length",
                                 (json_int_t)extent.length, "change", change_name(extent.change));
        if (json_array_append_new(extents, item) != 0)
            return -ENOMEM;
    }
    return more;
}

static void warn_if_behind(struct call *call, const struct version_info *old,
                           const struct version_info *new)
{
    struct volume_status status;
    volume_status(call->volume, &status);
    if (status.unclean && (old->kind != VERSION_SNAPSHOT || new->kind != VERSION_SNAPSHOT))
        call_notice(call, "the volume was not stopped cleanly, so its latest writes are left out; "
                          "serve it once to bring them in");
}

/* {old, new, offset?, limit?} -> {extents, next_offset unless this page is the last} */
static int run_diff(struct call *call)
{
    const char *old_name, *new_name;
    json_int_t offset = 0, limit = 0;
    struct version_info old, new;
    int error = call_unpack(call, "{s:s, s:s, s?I, s?I}", "old", &old_name, "new", &new_name,
                            "offset", &offset, "limit", &limit);
    if (!error)
        error = find_operand(call, old_name, &old);
    if (!error)
        error = find_operand(call, new_name, &new);
    if (error)
        return error;
    if (offset == 0)
        warn_if_behind(call, &old, &new);
    if (limit == 0 || limit > DIFF_PAGE_EXTENTS)
        limit = DIFF_PAGE_EXTENTS;

    struct call_stage stage = {call, "comparing"};
    const struct progress progress = stage_progress(&stage);
    struct diff diff;
    error = diff_begin(&diff, call->volume, old.id, new.id, (uint64_t)offset);
    diff.progress = &progress;
    if (!error)
        error = list_extents(call, &diff, (size_t)limit);
    if (error == -ESTALE)
        return problem_set(call->problem, error,
                           "'%s' or '%s' was deleted or rolled back while they were compared",
                           old_name, new_name);
    if (error)
        return problem_set(call->problem, error, "could not compare '%s' with '%s': %s", old_name,
                           new_name, error_text(error));
    return 0;
}

/* Opening for writing is what replays the journal, or with the caller's consent discards it. */
static int run_checkpoint(struct call *call)
{
    int error = call_unpack(call, "{}");
    return error ? error : volume_checkpoint(call->volume, call->problem);
}

const struct operation diff_operations[] = {
    {"diff", ROLE_ADMIN, 0, run_diff},
    {"checkpoint", ROLE_ADMIN, NEEDS_WRITE, run_checkpoint},
    {0},
};
