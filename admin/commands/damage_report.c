/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/commands/damage_report.h"

#include "admin/cli/session.h"
#include "common/heap_text.h"
#include "snapshotter/docket.h"

#include <inttypes.h>
#include <string.h>

#define FOLDERS_SHOWN 8
#define FOLDER_DEPTH 2 /* offices sort their files by the top levels */

int damage_trace(struct browsing *browsing, const struct listed_snapshot *since,
                 struct damage_report *report, struct problem *problem)
{
    const struct snapshot_list *history = &browsing->history;
    struct docket docket = {0};
    *report = (struct damage_report){.folders = json_object()};
    const int error = docket_load(session_control(browsing->invocation), &docket, problem);
    const uint64_t base = docket.base ? docket.base->generation : 0;
    snapshot_list_free(&docket.history);
    if (error)
        return error;
    if (!since && docket.alarm_active)
        since = snapshot_list_find(history, history->last_clean);
    report->since = since ? since : snapshot_list_before(history, base + 1);
    report->deletions = docket.alarm_active ? DELETIONS_LIKELY : DELETIONS_SUSPECT;
    if (!report->since)
        return problem_set(problem, -ENOENT,
                           "there is no snapshot; take one with `redoubt snapshot create`");
    return trail_follow(&browsing->trail, history, report->since, problem);
}

void damage_count_item(void *context, json_t *item)
{
    struct damage_report *report = context;
    if (member_number(item, "kind") == DAMAGE_LEFTOVER) {
        report->leftovers++;
        return;
    }
    AUTO_FREE char *folder = item_text(item, "path");
    char *end = folder;
    for (unsigned depth = 0; depth < FOLDER_DEPTH && strchr(end, '/'); depth++)
        end = strchr(end, '/') + 1;
    *end = '\0';

    const char *key = *folder ? folder : "/";
    json_object_set_new(report->folders, key,
                        json_integer((json_int_t)member_number(report->folders, key) + 1));
}

void damage_count_result(struct damage_report *report, const json_t *result)
{
    report->damaged = member_number(result, "damaged");
    report->other_deletions = member_number(result, "other_deletions");
    report->good_changes = member_number(result, "good_changes");
}

int damage_summarise(struct browsing *browsing, const struct listed_snapshot *since,
                     struct damage_report *report, struct problem *problem)
{
    json_t *result = NULL;
    int error = damage_trace(browsing, since, report, problem);
    const struct listed_snapshot *newest = snapshot_list_before(&browsing->history, UINT64_MAX);
    /* A count that ends early would pass for good news. */
    if (!error && browsing->trail.at != newest->generation)
        error = problem_set(problem, -EUCLEAN, "the filesystem in %s cannot be read", newest->name);
    if (!error)
        error = inspector_ask(
            browsing->trail.inspector,
            &(struct inquiry){.operation = "report",
                              .arguments = json_pack("{s:i}", "deletions", report->deletions),
                              .item = damage_count_item,
                              .context = report},
            &result, problem);
    progress_clear();
    damage_count_result(report, result);
    json_decref(result);
    return error;
}

static const char *most_hit(json_t *folders)
{
    const char *key, *best = NULL;
    json_t *count;
    json_object_foreach(folders, key, count)
    {
        if (!best || (uint64_t)json_integer_value(count) > member_number(folders, best))
            best = key;
    }
    return best;
}

void damage_print_folders(const struct damage_report *report)
{
    json_t *left = json_copy(report->folders);
    for (unsigned shown = 0; shown < FOLDERS_SHOWN && json_object_size(left); shown++) {
        const char *folder = most_hit(left);
        printf("%8" PRIu64 "  in %s\n", member_number(left, folder), folder);
        json_object_del(left, folder);
    }
    if (json_object_size(left))
        printf("          and in %zu more folders\n", json_object_size(left));
    json_decref(left);
}

json_t *damage_describe(const struct damage_report *report)
{
    return json_pack("{s:s, s:I, s:I, s:O}", "since", report->since->name, "damaged_files",
                     (json_int_t)report->damaged, "good_changes", (json_int_t)report->good_changes,
                     "folders", report->folders);
}

void damage_clear(struct damage_report *report)
{
    json_decref(report->folders);
}
