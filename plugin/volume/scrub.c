/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/scrub.h"

#include "volume/lineage.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* What is known of one version. */
struct mark {
    uint64_t range; /* the number of the latest range that touches it, from 1 */
    bool damaged;
};

struct scrub {
    struct store_check *check;
    struct scrub_report *report;
    const struct scrub_request *request;
    uint64_t done_bytes, audited_bytes, total_bytes;

    /* It stays before damage that is still there, so that the scrub that ends reports all of it. */
    struct bookmark bookmark;
    bool bookmark_stays;

    struct lineage lineage;
    struct mark *marks;        /* by position in the lineage */
    struct damaged_range open; /* the latest range, which the next finding may extend */
};

static bool has_range(const struct finding *finding)
{
    return finding->kind == FINDING_BLOCK || finding->kind == FINDING_MAP;
}

static bool continues(const struct finding *range, const struct finding *next)
{
    return has_range(next) && next->kind == range->kind && next->lost == range->lost &&
           next->repaired == range->repaired && next->version.serial == range->version.serial &&
           next->offset == range->offset + range->length;
}

/* Where to list a range, or NULL. A loss displaces damage that cost nothing. */
static struct damaged_range *place_for(struct scrub_report *report, bool lost)
{
    if (report->listed_ranges < SCRUB_RANGES_MAX)
        return &report->ranges[report->listed_ranges++];
    for (uint32_t i = 0; lost && i < SCRUB_RANGES_MAX; i++) {
        if (!report->ranges[i].finding.lost)
            return &report->ranges[i];
    }
    return NULL;
}

static void close_range(struct scrub *scrub)
{
    if (scrub->report->range_count == 0)
        return;
    struct damaged_range *place = place_for(scrub->report, scrub->open.finding.lost);
    if (place)
        *place = scrub->open;
}

static void touch(struct scrub *scrub, uint32_t position)
{
    struct damaged_range *range = &scrub->open;
    struct mark *mark = &scrub->marks[position];
    mark->range = scrub->report->range_count;
    mark->damaged |= range->finding.lost;
    if (range->version_count < SCRUB_RANGE_VERSIONS_MAX)
        range->versions[range->version_count] = scrub->lineage.versions[position].id;
    range->version_count++;
}

/*
 * A version that has dropped a block cannot pass it on, so its descendants need no asking, and
 * neither do those that the range is already known to touch.
 */
static void touch_heirs(struct scrub *scrub, const struct finding *finding, uint32_t oldest)
{
    const struct relative *versions = scrub->lineage.versions;
    for (uint32_t position = oldest; position < versions[oldest].end;) {
        const struct relative *version = &versions[position];
        if (version->kind == VERSION_HIDDEN ||
            scrub->marks[position].range == scrub->report->range_count) {
            position++;
        } else if (position == oldest || store_check_affects(scrub->check, finding, version->id)) {
            touch(scrub, position++);
        } else {
            position = version->end;
        }
    }
}

static void on_finding(void *context, const struct finding *finding)
{
    struct scrub *scrub = context;
    struct scrub_report *report = scrub->report;
    if (finding->lost)
        report->lost++;
    else if (finding->repaired)
        report->repaired++;
    else
        report->unrepaired++;
    scrub->bookmark_stays |= has_range(finding) && !finding->repaired;

    if (report->range_count > 0 && continues(&scrub->open.finding, finding)) {
        scrub->open.finding.length += finding->length;
    } else {
        close_range(scrub);
        scrub->open = (struct damaged_range){.finding = *finding};
        report->range_count++;
    }

    const uint32_t oldest = lineage_find(&scrub->lineage, finding->version);
    if (oldest == LINEAGE_NONE)
        return;
    if (has_range(finding))
        touch_heirs(scrub, finding, oldest);
    else if (finding->kind == FINDING_RECORD)
        touch(scrub, oldest);
}

static bool on_verify_progress(void *context, uint64_t bytes)
{
    struct scrub *scrub = context;
    scrub->report->bytes_read += bytes;
    scrub->done_bytes += bytes;
    if (!scrub->bookmark_stays)
        scrub->bookmark = (struct bookmark){store_check_reached(scrub->check), scrub->done_bytes};
    return progress_report(scrub->request->verifying, scrub->done_bytes, scrub->total_bytes);
}

static bool on_audit_progress(void *context, uint64_t bytes)
{
    struct scrub *scrub = context;
    scrub->audited_bytes += bytes;
    return progress_report(scrub->request->auditing, scrub->audited_bytes, 0);
}

static void list_damaged_versions(struct scrub *scrub)
{
    struct scrub_report *report = scrub->report;
    for (uint32_t position = 0; position < scrub->lineage.count; position++) {
        if (!scrub->marks[position].damaged)
            continue;
        if (report->damaged_version_count < SCRUB_VERSIONS_MAX)
            report->damaged_versions[report->damaged_version_count] =
                scrub->lineage.versions[position].id;
        report->damaged_version_count++;
    }
}

static int run_check(struct scrub *scrub, struct volume *volume)
{
    const bool repair = scrub->request->repair;
    /* A catalog that cannot be listed is for the check to report; only the names are missed. */
    int error = lineage_load(volume, &scrub->lineage);
    scrub->marks = calloc(scrub->lineage.count + 1, sizeof *scrub->marks);
    if (error == -ENOMEM || !scrub->marks)
        return -ENOMEM;

    struct check_visitor visitor = {scrub, on_finding, on_verify_progress};
    error = store_check_verify(scrub->check, repair, &visitor);
    if (error)
        return error;
    close_range(scrub);
    list_damaged_versions(scrub);

    visitor.progress = on_audit_progress;
    return store_check_bitmap(scrub->check, repair, &visitor, &scrub->report->audit);
}

static int explain(int error, struct problem *problem)
{
    if (error == -EINTR)
        return problem_set(problem, error, "the scrub was stopped before its end");
    if (error == -ELOOP)
        return problem_set(
            problem, -EBADMSG,
            "the volume's trees refer to the same pages over and over, which no "
            "accident explains; treat it as forged, and use or make another replica");
    if (error == -ECANCELED)
        return problem_set(problem, error,
                           "the scrub gave way to writes that needed the space it was holding; "
                           "free some space or raise the capacity, then scrub again");
    return problem_set(problem, error, "the scrub could not finish: %s", error_text(error));
}

static bool bitmap_is_wrong(const struct bitmap_findings *audit)
{
    return audit->unmarked_bytes > 0 || audit->doubled_bytes > 0;
}

static uint64_t damage_left(const struct scrub_report *report)
{
    const struct bitmap_findings *audit = &report->audit;
    const bool bitmap_left =
        audit->doubled_bytes > 0 || (bitmap_is_wrong(audit) && !audit->repaired);
    return report->lost + report->unrepaired + bitmap_left;
}

int scrub_run(struct volume *volume, const struct scrub_request *request,
              struct scrub_report *report, struct problem *problem)
{
    struct volume_status status;
    volume_status(volume, &status);
    memset(report, 0, sizeof *report);
    report->tags_checked = status.has_key;
    struct scrub scrub = {.report = report, .request = request};
    if (request->resume && !bookmark_parse(request->resume, &status, &scrub.bookmark))
        return problem_set(problem, -EINVAL,
                           "that bookmark is mistyped, or from another volume, or from a scrub %s "
                           "the key; check it, or scrub from the start",
                           status.has_key ? "without" : "with");
    int error = store_check_begin(volume, &scrub.check, problem);
    if (error)
        return error;
    volume_status(volume, &status);
    scrub.total_bytes = status.used_bytes;
    scrub.done_bytes = scrub.bookmark.done_bytes;
    store_check_resume(scrub.check, &scrub.bookmark.position);

    error = run_check(&scrub, volume);
    store_check_end(scrub.check);
    if (scrub.bookmark.position.block > 0)
        report->bookmark = bookmark_format(&scrub.bookmark, &status);
    lineage_free(&scrub.lineage);
    free(scrub.marks);
    if (error)
        return explain(error, problem);

    /* A volume too damaged to take the note is the one whose report is needed most. */
    if (status.writable)
        (void)volume_note_scrub(volume, damage_left(report), NULL);
    return 0;
}

bool scrub_found_damage(const struct scrub_report *report)
{
    return report->range_count > 0 || bitmap_is_wrong(&report->audit);
}
