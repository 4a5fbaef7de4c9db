/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/metrics.h"

#include "common/bytes.h"
#include "common/files.h"
#include "common/members.h"
#include "snapshotter/health.h"
#include "snapshotter/snapshot_list.h"
#include "volume/growth.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static void summarise(const struct snapshot_list *history, struct metrics *metrics)
{
    metrics->snapshot_age_ms = member_number(metrics->status, "snapshot_age_ms");
    for (size_t i = 0; i < history->count; i++) {
        const struct listed_snapshot *entry = &history->entries[i];

        metrics->locked += entry->locked_until_ms > history->clock_ms;
        metrics->suspect += entry->verdict == VERDICT_SUSPECT;
        metrics->invalid += entry->validation == VALIDATION_FAILED;
    }
}

static bool has_its_turn(const json_t *replica)
{
    return strcmp(member_text(replica, "state"), "resting") != 0;
}

/* Without a replica, every snapshot is waiting for one. */
static void summarise_replicas(const struct snapshot_list *history, struct metrics *metrics)
{
    const json_t *replicas = json_object_get(metrics->status, "replicas");

    if (!json_array_size(replicas) && history->count && !member_flag(metrics->status, "replica"))
        metrics->replication_lag_ms = excess(history->clock_ms, history->entries[0].arrived_ms);
    if (member_flag(metrics->status, "replica"))
        metrics->replication_lag_ms =
            member_number(json_object_get(metrics->status, "terms"), "silent_ms");
    for (size_t i = 0; i < json_array_size(replicas); i++) {
        const json_t *replica = json_array_get(replicas, i);

        metrics->replicated |= *member_text(replica, "snapshot") != '\0';
        if (has_its_turn(replica))
            metrics->replication_lag_ms =
                max_u64(metrics->replication_lag_ms, member_number(replica, "lag_ms"));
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
    summarise_replicas(&history, metrics);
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

static void print_heading(FILE *out, const char *name, const char *help)
{
    fprintf(out, "# HELP redoubt_%s %s.\n# TYPE redoubt_%s %s\n", name, help, name,
            strstr(name, "_total") ? "counter" : "gauge");
}

static void print_label(FILE *out, const char *before, const char *value)
{
    fprintf(out, "%s=\"", before);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            fputc('\\', out);
        fputc(*value == '\n' ? 'n' : *value, out);
    }
    fputc('"', out);
}

/* `replica` may be NULL. */
static void print_value(FILE *out, const char *name, const char *volume, const char *replica,
                        uint64_t value)
{
    fprintf(out, "redoubt_%s", name);
    print_label(out, "{volume", volume);
    if (replica)
        print_label(out, ",replica", replica);
    fprintf(out, "} %" PRIu64 "\n", value);
}

static uint64_t days_left_of(const json_t *volume)
{
    return json_is_integer(json_object_get(volume, "days_left"))
               ? member_number(volume, "days_left")
               : DAYS_LEFT_MAX;
}

static uint64_t lag_seconds_of(const json_t *replica)
{
    return member_number(replica, "lag_ms") / 1000;
}

static uint64_t has_no_warning(const json_t *replica)
{
    return !*member_text(replica, "warning");
}

static void print_for_replicas(FILE *out, const json_t *status, const char *name, const char *help,
                               uint64_t (*value_of)(const json_t *replica))
{
    const json_t *replicas = json_object_get(status, "replicas");

    print_heading(out, name, help);
    for (size_t i = 0; i < json_array_size(replicas); i++) {
        const json_t *replica = json_array_get(replicas, i);

        if (has_its_turn(replica))
            print_value(out, name, member_text(status, "name"), member_text(replica, "destination"),
                        value_of(replica));
    }
}

void metrics_print(const struct metrics *metrics, FILE *out)
{
    const json_t *status = metrics->status;
    const json_t *io = json_object_get(status, "io");
    struct health_check check;

    health_judge(status, NULL, &check);

    const struct metric table[] = {
        {"check_state", "What status --check says: 0 OK, 1 warning, 2 critical", check.state},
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
        {"days_left", "Days until it is full at the present rate, 3650 at most",
         days_left_of(status)},
        {"snapshots", "Snapshots", member_number(status, "snapshots")},
        {"snapshots_locked", "Locked snapshots", metrics->locked},
        {"snapshots_suspect", "Suspect snapshots", metrics->suspect},
        {"snapshots_invalid", "Snapshots that failed validation", metrics->invalid},
        {"snapshot_age_seconds", "Age of the newest snapshot", metrics->snapshot_age_ms / 1000},
        {"unsaved_changes", "Whether there are changes since then", metrics->unsaved_changes},
        {"replicated", "Whether a replica has any of its snapshots", metrics->replicated},
        {"replication_lag_seconds", "Age of the oldest snapshot that some replica awaits",
         metrics->replication_lag_ms / 1000},
        {"alarm_active", "Whether an alarm awaits acknowledgement",
         member_flag(metrics->alarm, "active")},
        {"alarms_total", "Alarms raised", member_number(metrics->alarm, "count")},
    };

    for (size_t i = 0; i < sizeof(table) / sizeof(table[0]); i++) {
        print_heading(out, table[i].name, table[i].help);
        print_value(out, table[i].name, member_text(status, "name"), NULL, table[i].value);
    }
    print_for_replicas(out, status, "replica_ok", "Whether status has no warning of a replica",
                       has_no_warning);
    print_for_replicas(out, status, "replica_lag_seconds",
                       "Age of the oldest snapshot that a replica awaits", lag_seconds_of);
    print_for_replicas(out, status, "replica_days_left",
                       "Days until a replica is full, 3650 at most", days_left_of);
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
