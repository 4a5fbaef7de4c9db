/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/metrics.h"

#include "common/bytes.h"
#include "common/files.h"
#include "common/members.h"
#include "snapshotter/snapshot_list.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void summarise(const struct snapshot_list *history, struct metrics *metrics)
{
    metrics->snapshot_age_ms = history->clock_ms;
    for (size_t i = 0; i < history->count; i++) {
        const struct listed_snapshot *entry = &history->entries[i];
        uint64_t age_ms = excess(history->clock_ms, entry->arrived_ms);

        metrics->snapshot_age_ms = age_ms;
        metrics->locked += entry->locked_until_ms > history->clock_ms;
        metrics->suspect += entry->verdict == VERDICT_SUSPECT;
        metrics->invalid += entry->validation == VALIDATION_FAILED;
        /* Replication holds the last snapshot that the two sides have in common. */
        metrics->replicated |= entry->held;
        metrics->replication_lag_ms =
            entry->held ? 0 : max_u64(metrics->replication_lag_ms, age_ms);
    }
}

int metrics_gather(struct control *control, struct metrics *metrics, struct problem *problem)
{
    struct snapshot_list history = {0};
    json_t *reply = NULL;

    *metrics = (struct metrics){0};

    int error = control_call(control, "status", NULL, &metrics->status, problem);

    if (!error)
        error = control_call(control, "alarm.status", NULL, &reply, problem);
    if (!error)
        error = snapshot_list_load(control, 0, &history, problem);
    summarise(&history, metrics);
    metrics->alarm = json_incref(json_object_get(reply, "alarm"));
    metrics->unsaved_changes =
        member_number(json_object_get(metrics->status, "head"), "changed_bytes") > 0;
    snapshot_list_free(&history);
    json_decref(reply);
    if (error)
        metrics_free(metrics);
    return error;
}

void metrics_free(struct metrics *metrics)
{
    json_decref(metrics->status);
    json_decref(metrics->alarm);
    *metrics = (struct metrics){0};
}

struct metric {
    const char *name; /* a counter's ends in _total */
    const char *help;
    uint64_t value;
};

static void print_metric(FILE *out, const char *volume, struct metric metric)
{
    fprintf(out, "# HELP redoubt_%s %s.\n# TYPE redoubt_%s %s\nredoubt_%s{volume=\"", metric.name,
            metric.help, metric.name, strstr(metric.name, "_total") ? "counter" : "gauge",
            metric.name);
    for (; *volume; volume++) {
        if (strchr("\\\"\n", *volume))
            fputc('\\', out);
        fputc(*volume == '\n' ? 'n' : *volume, out);
    }
    fprintf(out, "\"} %" PRIu64 "\n", metric.value);
}

void metrics_print(const struct metrics *metrics, FILE *out)
{
    const json_t *status = metrics->status;
    const json_t *io = json_object_get(status, "io");
    const struct metric table[] = {
        {"served", "Whether a server holds the volume", member_flag(status, "served")},
        {"healthy", "Whether status has no warning",
         strcmp(member_text(status, "health"), "ok") == 0},
        {"clients", "NBD connections", json_array_size(json_object_get(status, "clients"))},
        {"read_bytes_total", "Bytes read", member_number(io, "bytes_read")},
        {"written_bytes_total", "Bytes written", member_number(io, "bytes_written")},
        {"flushes_total", "Flushes", member_number(io, "flushes")},
        {"checkpoints_total", "Checkpoints", member_number(io, "checkpoints")},
        {"damage_total", "Times that damage was met", member_number(status, "damage_count")},
        {"size_bytes", "Size that clients see", member_number(status, "size")},
        {"capacity_bytes", "Most backing store it may take", member_number(status, "capacity")},
        {"used_bytes", "Space taken by all versions", member_number(status, "used_bytes")},
        {"free_bytes", "Space left for writes", member_number(status, "free_bytes")},
        {"snapshots", "Snapshots", member_number(status, "snapshots")},
        {"snapshots_locked", "Locked snapshots", metrics->locked},
        {"snapshots_suspect", "Suspect snapshots", metrics->suspect},
        {"snapshots_invalid", "Snapshots that failed validation", metrics->invalid},
        {"snapshot_age_seconds", "Age of the newest snapshot", metrics->snapshot_age_ms / 1000},
        {"unsaved_changes", "Whether there are changes since then", metrics->unsaved_changes},
        {"replicated", "Whether a replica has any of its snapshots", metrics->replicated},
        {"replication_lag_seconds", "Age of the oldest snapshot after the last one replicated",
         metrics->replication_lag_ms / 1000},
        {"alarm_active", "Whether an alarm awaits acknowledgement",
         member_flag(metrics->alarm, "active")},
        {"alarms_total", "Alarms raised", member_number(metrics->alarm, "count")},
    };

    for (size_t i = 0; i < sizeof(table) / sizeof(table[0]); i++)
        print_metric(out, member_text(status, "name"), table[i]);
}

int metrics_write(struct control *control, const char *path, struct problem *problem)
{
    struct metrics metrics;
    int error = metrics_gather(control, &metrics, problem);

    if (error)
        return error;
    struct draft draft;

    error = draft_open(&draft, path, 0644);
    if (!error) {
        metrics_print(&metrics, draft.out);
        error = draft_commit(&draft, DRAFT_UNSYNCED);
    }
    metrics_free(&metrics);
    return error ? problem_set(problem, error, "cannot write %s: %s", path, error_text(error)) : 0;
}
