/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/metrics.h"

#include "common/bytes.h"
#include "common/members.h"
#include "snapshotter/snapshot_list.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void summarise(const struct history *history, struct vitals *vitals)
{
    vitals->snapshot_age_ms = history->clock_ms;
    for (size_t i = 0; i < history->count; i++) {
        const struct entry *entry = &history->entries[i];
        uint64_t age_ms = excess(history->clock_ms, entry->arrived_ms);

        vitals->snapshot_age_ms = age_ms;
        vitals->locked += entry->locked_until_ms > history->clock_ms;
        vitals->suspect += entry->verdict == VERDICT_SUSPECT;
        vitals->invalid += entry->validation == VALIDATION_FAILED;
        /* Replication holds the last snapshot that the two sides have in common. */
        vitals->replicated |= entry->held;
        vitals->replication_lag_ms = entry->held ? 0 : max_u64(vitals->replication_lag_ms, age_ms);
    }
}

int vitals_gather(struct control *control, struct vitals *vitals, struct problem *problem)
{
    struct history history = {0};
    json_t *reply = NULL;

    *vitals = (struct vitals){0};

    int error = control_call(control, "status", NULL, &vitals->status, problem);

    if (!error)
        error = control_call(control, "alarm.status", NULL, &reply, problem);
    if (!error)
        error = history_load(control, 0, &history, problem);
    summarise(&history, vitals);
    vitals->alarm = json_incref(json_object_get(reply, "alarm"));
    vitals->unsaved_changes =
        member_number(json_object_get(vitals->status, "head"), "changed_bytes") > 0;
    history_free(&history);
    json_decref(reply);
    if (error)
        vitals_free(vitals);
    return error;
}

void vitals_free(struct vitals *vitals)
{
    json_decref(vitals->status);
    json_decref(vitals->alarm);
    *vitals = (struct vitals){0};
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

void vitals_print_metrics(const struct vitals *vitals, FILE *out)
{
    const json_t *status = vitals->status;
    const json_t *io = json_object_get(status, "io");
    const struct metric metrics[] = {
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
        {"snapshots_locked", "Locked snapshots", vitals->locked},
        {"snapshots_suspect", "Suspect snapshots", vitals->suspect},
        {"snapshots_invalid", "Snapshots that failed validation", vitals->invalid},
        {"snapshot_age_seconds", "Age of the newest snapshot", vitals->snapshot_age_ms / 1000},
        {"unsaved_changes", "Whether there are changes since then", vitals->unsaved_changes},
        {"replicated", "Whether a replica has any of its snapshots", vitals->replicated},
        {"replication_lag_seconds", "Age of the oldest snapshot after the last one replicated",
         vitals->replication_lag_ms / 1000},
        {"alarm_active", "Whether an alarm awaits acknowledgement",
         member_flag(vitals->alarm, "active")},
        {"alarms_total", "Alarms raised", member_number(vitals->alarm, "count")},
    };

    for (size_t i = 0; i < sizeof(metrics) / sizeof(metrics[0]); i++)
        print_metric(out, member_text(status, "name"), metrics[i]);
}

static int replace_file(const struct vitals *vitals, const char *path)
{
    char temporary[PATH_MAX + 8];

    snprintf(temporary, sizeof(temporary), "%s.XXXXXX", path);

    int descriptor = mkstemp(temporary);

    if (descriptor < 0)
        return -errno;

    FILE *out = fchmod(descriptor, 0644) == 0 ? fdopen(descriptor, "w") : NULL;
    int error = out ? 0 : -errno;

    if (out)
        vitals_print_metrics(vitals, out);
    else
        close(descriptor);
    if (out && (fclose(out) != 0 || rename(temporary, path) != 0))
        error = -errno;
    if (error)
        unlink(temporary);
    return error;
}

int vitals_write_metrics(struct control *control, const char *path, struct problem *problem)
{
    struct vitals vitals;
    int error = vitals_gather(control, &vitals, problem);

    if (error)
        return error;
    error = replace_file(&vitals, path);
    vitals_free(&vitals);
    return error ? problem_set(problem, error, "cannot write %s: %s", path, error_text(error)) : 0;
}
