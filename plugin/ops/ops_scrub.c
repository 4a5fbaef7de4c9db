/* SPDX-License-Identifier: BSD-3-Clause */
/* A scrub, and its report as JSON. docs/reference/scrub.md describes the members. */
#include "common/bytes.h"
#include "ops/recording.h"
#include "ops/tree_job.h"
#include "volume/describe.h"
#include "volume/scrub.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* Versions deleted since the scrub met them are left out. */
static json_t *name_versions(struct call *call, const struct version_id *ids, uint64_t count)
{
    json_t *names = json_array();
    for (uint64_t i = 0; i < count; i++) {
        struct version_info info;
        if (version_describe(call->volume, ids[i], &info) == 0 && info.kind != VERSION_HIDDEN)
            json_array_append_new(names, name_version(call, &info));
    }
    return names;
}

static json_t *describe_range(struct call *call, const struct damaged_range *range)
{
    static const char *const kinds[] = {
        [FINDING_BLOCK] = "data",
        [FINDING_MAP] = "map",
        [FINDING_CATALOG] = "catalog",
        [FINDING_BITMAP] = "bitmap",
        [FINDING_SUPERBLOCK] = "superblock",
        [FINDING_RECORD] = "record",
    };
    const struct finding *finding = &range->finding;
    json_t *versions = name_versions(call, range->versions,
                                     min_u64(range->version_count, SCRUB_RANGE_VERSIONS_MAX));
    return json_pack("{s:s, s:b, s:b, s:I, s:I, s:I, s:I, s:o}", "kind", kinds[finding->kind],
                     "lost", finding->lost, "repaired", finding->repaired, "offset",
                     (json_int_t)finding->offset, "length", (json_int_t)finding->length,
                     "backing_offset", (json_int_t)finding->backing_offset, "version_count",
                     (json_int_t)range->version_count, "versions", versions);
}

static json_t *describe_audit(const struct bitmap_findings *audit)
{
    return json_pack("{s:I, s:I, s:I, s:b, s:b}", "leaked_bytes", (json_int_t)audit->leaked_bytes,
                     "unmarked_bytes", (json_int_t)audit->unmarked_bytes, "doubled_bytes",
                     (json_int_t)audit->doubled_bytes, "complete", audit->complete, "repaired",
                     audit->repaired);
}

static int reply_with(struct call *call, const struct scrub_report *report)
{
    int error =
        call_reply(call, "{s:b, s:b, s:I, s:I, s:I, s:I}", "clean", !scrub_found_damage(report),
                   "tags_checked", report->tags_checked, "bytes_read",
                   (json_int_t)report->bytes_read, "lost", (json_int_t)report->lost, "repaired",
                   (json_int_t)report->repaired, "unrepaired", (json_int_t)report->unrepaired);
    if (error)
        return error;
    json_t *versions = name_versions(call, report->damaged_versions,
                                     min_u64(report->damaged_version_count, SCRUB_VERSIONS_MAX));
    json_t *damage = json_array();
    for (uint32_t i = 0; i < report->listed_ranges; i++)
        json_array_append_new(damage, describe_range(call, &report->ranges[i]));
    return call_reply(call, "{s:o, s:I, s:I, s:o, s:o}", "damage", damage, "damage_count",
                      (json_int_t)report->range_count, "damaged_version_count",
                      (json_int_t)report->damaged_version_count, "damaged_versions", versions,
                      "bitmap", describe_audit(&report->audit));
}

/* As a notice, since a server that is stopping words the failure itself. */
static void tell_how_to_resume(struct call *call, const struct scrub_report *report)
{
    if (report->range_count > 0)
        call_notice(call,
                    "so far it found %" PRIu64 " blocks lost and %" PRIu64
                    " with one good copy, and repaired %" PRIu64 "; check the health of the disk",
                    report->lost, report->unrepaired, report->repaired);
    if (report->bookmark.text[0])
        call_notice(call, "to go on from here, scrub again with --resume %s",
                    report->bookmark.text);
}

static void record_scrub(struct call *call, const struct scrub_report *report, int error)
{
    if (error == -EINTR || error == -ECANCELED || error == -EINVAL)
        return; /* it was stopped or never began, which says nothing of the volume */
    call_record(
        call, "scrub",
        error
            ? json_pack("{s:b, s:o}", "ok", false, "error", describe_text(call->problem->text))
            : json_pack("{s:b, s:b, s:I, s:I, s:I}", "ok", !scrub_found_damage(report), "with_key",
                        report->tags_checked, "bytes", (json_int_t)report->bytes_read, "lost",
                        (json_int_t)report->lost, "repaired", (json_int_t)report->repaired));
}

/* {repair?, resume?} -> the report */
static int run_scrub(struct call *call)
{
    int repair = true;
    const char *resume = NULL;
    int error = call_unpack(call, "{s?b, s?s}", "repair", &repair, "resume", &resume);
    if (error)
        return error;
    struct scrub_report *report = malloc(sizeof *report);
    if (!report)
        return problem_set(call->problem, -ENOMEM, "there is not enough memory for a scrub");

    struct volume_status status;
    volume_status(call->volume, &status);
    if (status.unclean)
        call_notice(call, "the volume was not stopped cleanly, and without the key the writes "
                          "still in its journal are not checked");

    struct call_stage stages[] = {{call, "scrubbing"}, {call, "checking free space"}};
    const struct progress verifying = stage_progress(&stages[0]);
    const struct progress auditing = stage_progress(&stages[1]);
    const struct scrub_request request = {repair, resume, &verifying, &auditing};
    error = scrub_run(call->volume, &request, report, call->problem);
    record_scrub(call, report, error);
    if (error == -EINTR || error == -ECANCELED)
        tell_how_to_resume(call, report);
    if (!error)
        error = call_reply(call, "{s:b}", "resumed", resume != NULL);
    if (!error)
        error = reply_with(call, report);
    free(report);
    return error;
}

const struct operation scrub_operations[] = {
    {"scrub", ROLE_ADMIN, NEEDS_KEY_IF_GIVEN | NEEDS_WRITABLE_IO, run_scrub},
    {0},
};
