/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the snapshotter and the file server ask for. The server only hands out blocks: whatever
 * interprets a client's data runs in another process.
 */
#include "ops/operation.h"

#include "common/bytes.h"
#include "store/api/blocks.h"
#include "volume/alarm_state.h"
#include "volume/describe.h"
#include "volume/diff.h"
#include "volume/diff_sample.h"

#include <errno.h>
#include <stdlib.h>

#define TRANSFER_BYTES_MAX ((json_int_t)1 << 20)

static json_t *history_item(struct volume *volume, const struct alarm *alarm,
                            const struct version_info *info)
{
    const bool held = !all_zero(info->holds, sizeof(info->holds)) || alarm_holds(alarm, info);
    struct version_info parent;

    if (snapshot_before(volume, info, &parent) != 0)
        parent.generation = 0;
    return json_pack("[sIIIIIbiiiII]", info->record.name, (json_int_t)info->generation,
                     (json_int_t)info->record.wall_ms, (json_int_t)info->arrived_ms,
                     (json_int_t)info->locked_until_ms, (json_int_t)info->changed_bytes, held,
                     info->notes.origin, info->notes.verdict, info->notes.validation,
                     (json_int_t)info->record.size, (json_int_t)parent.generation);
}

/* Asked for every few seconds, so much terser than snapshot.list. */
static int run_history(struct call *call)
{
    json_int_t newest = 0;
    struct volume_status status;
    struct version_info info, end;
    struct version_id *ids = NULL;
    struct alarm alarm;
    size_t count = 0;
    int error = call_unpack(call, "{s?I}", "newest", &newest);

    if (error)
        return error;
    alarm_load(call->volume, &alarm);
    /* Before the list, so that it is in it. */
    if (end_of_history(call->volume, &end) != 0)
        end.generation = 0;
    error = list_versions(call->volume, VERSION_SNAPSHOT, &ids, &count);
    for (size_t i = newest ? excess(count, newest) : 0; !error && i < count; i++) {
        error = version_describe(call->volume, ids[i], &info);
        if (!error && info.kind == VERSION_SNAPSHOT)
            error = call_emit(call, history_item(call->volume, &alarm, &info));
        if (error == -ESTALE || error == -ENOENT)
            error = 0;
    }
    free(ids);
    if (error)
        return problem_set(call->problem, error, "cannot list snapshots: %s", error_text(error));
    if (alarm_last_clean(call->volume, &alarm, &info) != 0)
        info.generation = 0;
    volume_status(call->volume, &status);
    return call_reply(call, "{s:I, s:I, s:I}", "clock_ms", (json_int_t)status.clock_ms, "end",
                      (json_int_t)end.generation, "last_clean", (json_int_t)info.generation);
}

static int run_note(struct call *call)
{
    const char *name;
    json_int_t verdict = -1;
    json_int_t validation = -1;
    struct version_info info;
    int error = call_unpack(call, "{s:s, s?I, s?I}", "name", &name, "verdict", &verdict,
                            "validation", &validation);

    if (error)
        return error;
    if (verdict > VERDICT_DOUBTFUL || validation > VALIDATION_INCONCLUSIVE)
        return problem_set(call->problem, -EINVAL, "there is no such verdict or validation");
    open_volume_lock_changes(call->opened);
    error = version_find(call->volume, VERSION_SNAPSHOT, name, &info, call->problem);
    if (!error) {
        /* An alarm may have marked it while it was being assessed. */
        if (verdict >= 0 && info.notes.verdict != VERDICT_SUSPECT)
            info.notes.verdict = verdict;
        if (validation >= 0)
            info.notes.validation = validation;
        error = snapshot_set_notes(call->volume, info.id, info.notes, call->problem);
    }
    open_volume_unlock_changes(call->opened);
    return error;
}

/* A deletion that cannot slip past an alarm raised a moment ago. */
static int run_prune(struct call *call)
{
    const char *name;
    struct version_info info;
    struct alarm alarm;
    int error = call_unpack(call, "{s:s}", "name", &name);

    if (error)
        return error;
    open_volume_lock_changes(call->opened);
    alarm_load(call->volume, &alarm);
    error = version_find(call->volume, VERSION_SNAPSHOT, name, &info, call->problem);
    if (!error && alarm_holds(&alarm, &info))
        error = problem_set(call->problem, -EBUSY, "an alarm holds that snapshot");
    if (!error)
        error = version_delete(call->volume, info.id, call->problem);
    open_volume_unlock_changes(call->opened);
    return error;
}

static int find_authentic(struct call *call, const char *name, struct version_info *info)
{
    int error = version_find(call->volume, VERSION_SNAPSHOT, name, info, call->problem);

    return error ? error : snapshot_authenticate(call->volume, info->id, call->problem);
}

static int sample_changes(struct call *call, struct version_id old, struct version_id new,
                          struct sampler *sampler)
{
    struct changed_extent extent;
    struct diff diff;
    int result = diff_begin(&diff, call->volume, old, new, 0);

    for (unsigned n = 1; result >= 0 && (result = diff_next(&diff, &extent)) == 1; n++) {
        if (extent.change == CHANGE_ADDED || extent.change == CHANGE_MODIFIED)
            sampler_add(sampler, extent.offset,
                        divide_up(extent.length, BLOCK_BYTES) * BLOCK_BYTES);
        if (n % 4096 == 0 && call_cancelled(call))
            return -EINTR;
    }
    return result < 0 ? problem_set(call->problem, result, "cannot compare the snapshots: %s",
                                    error_text(result))
                      : 0;
}

static json_t *describe_side(const struct version_info *info)
{
    return json_pack("{s:s, s:I, s:I}", "name", info->record.name, "size",
                     (json_int_t)info->record.size, "data_bytes", (json_int_t)info->mapped_bytes);
}

static int reply_sample(struct call *call, const struct sample *sample)
{
    json_t *extents = json_array();

    for (size_t i = 0; i < sample->count; i++) {
        const struct sampled_extent *extent = &sample->extents[i];

        json_array_append_new(extents, json_pack("[IIIb]", (json_int_t)extent->offset,
                                                 (json_int_t)extent->length,
                                                 (json_int_t)extent->lead, extent->cut));
    }
    return call_reply(call, "{s:o, s:I}", "extents", extents, "written_bytes",
                      (json_int_t)sample->written_bytes);
}

/* Without "old", compares with the snapshot that "new" grew from, or with nothing if none. */
static int run_sample(struct call *call)
{
    const char *old_name = NULL;
    const char *new_name;
    struct version_info old;
    struct version_info new;
    int error = call_unpack(call, "{s?s, s:s}", "old", &old_name, "new", &new_name);

    if (!error)
        error = find_authentic(call, new_name, &new);
    if (!error && old_name)
        error = find_authentic(call, old_name, &old);
    if (error)
        return error;
    if (!old_name && snapshot_before(call->volume, &new, &old) != 0)
        old = (struct version_info){0};

    struct sampler *sampler = calloc(1, sizeof(*sampler));

    if (!sampler)
        return problem_set(call->problem, -ENOMEM, "out of memory");
    error = sample_changes(call, old.id, new.id, sampler);
    if (!error)
        error = reply_sample(call, sampler_finish(sampler));
    free(sampler);
    return error ? error
                 : call_reply(call, "{s:o, s:o}", "old", describe_side(&old), "new",
                              describe_side(&new));
}

static int run_read(struct call *call)
{
    const char *name;
    json_int_t offset, length;
    struct version_info info;
    int error =
        call_unpack(call, "{s:s, s:I, s:I}", "name", &name, "offset", &offset, "length", &length);

    if (!error)
        error = find_authentic(call, name, &info);
    if (error)
        return error;
    if (length == 0 || length > TRANSFER_BYTES_MAX)
        return problem_set(call->problem, -EINVAL, "the length must be from 1 byte to 1 MiB");

    uint8_t *buffer = malloc(length);

    if (!buffer)
        return problem_set(call->problem, -ENOMEM, "out of memory");
    error = volume_read(call->volume, info.id, buffer, length, offset);
    if (error)
        problem_set(call->problem, error, "%s, at offset %lld: %s. Try `redoubt scrub`",
                    info.record.name, offset, error_text(error));
    else
        error = call_write(call, buffer, length);
    free(buffer);
    return error;
}

const struct operation watch_operations[] = {
    {"watch.history", 0, 0, run_history},
    {"watch.note", 0, NEEDS_WRITE, run_note},
    {"watch.prune", 0, NEEDS_WRITE, run_prune},
    {"watch.sample", 0, NEEDS_KEY, run_sample},
    {"watch.read", 0, NEEDS_KEY | NEEDS_STREAM, run_read},
    {0},
};
