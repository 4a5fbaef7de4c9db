/* SPDX-License-Identifier: BSD-3-Clause */
/* For monitoring: redoubt status --check, which speaks as a Nagios plugin, and redoubt metrics. */
#include "admin/cli/deadline.h"
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "admin/commands/cmd_status.h"
#include "common/units.h"
#include "snapshotter/metrics.h"
#include "volume/describe.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define SNAPSHOT_AGE_DEFAULT_MS ((uint64_t)2 * 3600 * 1000)
#define REPLICATION_LAG_DEFAULT_MS ((uint64_t)26 * 3600 * 1000)

/* These are the exit statuses too. */
enum health_state {
    STATE_OK,
    STATE_WARNING,
    STATE_CRITICAL,
    STATE_UNKNOWN,
};

struct health_check {
    enum health_state state;
    char text[2048];
};

const struct command_option status_check_options[] = {
    {"check", OPTION_FLAG, NULL, "print one line, and exit 0 to 3, as a Nagios plugin does"},
    {"expect-served", OPTION_FLAG, NULL, "with --check: it is critical if no server runs"},
    {"max-snapshot-age", OPTION_DURATION, "TIME",
     "with --check: warn of changes with no snapshot for this long (default: 2h)"},
    {"max-replication-lag", OPTION_DURATION, "TIME",
     "with --check: warn if a replica is this far behind (default: 26h)"},
    {0},
};

static void find(struct health_check *check, enum health_state state, const char *what,
                 const char *detail)
{
    size_t used = strlen(check->text);

    snprintf(check->text + used, sizeof(check->text) - used, "%s%s%s", used ? "; " : "", what,
             detail);
    if (state > check->state)
        check->state = state;
}

static void examine(const struct invocation *invocation, const struct metrics *metrics,
                    struct health_check *check)
{
    const json_t *status = metrics->status;
    const json_t *warnings = json_object_get(status, "warnings");
    const char *health = member_text(status, "health");
    enum health_state state = strcmp(health, "ok") == 0        ? STATE_OK
                              : strcmp(health, "warning") == 0 ? STATE_WARNING
                                                               : STATE_CRITICAL;

    if (member_flag(metrics->alarm, "active"))
        find(check, STATE_CRITICAL, "alarm: ", member_text(metrics->alarm, "reason"));
    for (size_t i = 0; i < json_array_size(warnings); i++)
        find(check, member_flag(status, "full") ? STATE_CRITICAL : state, "",
             json_string_value(json_array_get(warnings, i)));
    if (!member_flag(status, "served"))
        find(check, option_given(invocation, "expect-served") ? STATE_CRITICAL : STATE_OK,
             "not served", "");
    if (metrics->unsaved_changes &&
        metrics->snapshot_age_ms >
            option_value(invocation, "max-snapshot-age", SNAPSHOT_AGE_DEFAULT_MS))
        find(check, STATE_WARNING, "there are changes, and no snapshot for ",
             format_duration(metrics->snapshot_age_ms).text);
    if ((metrics->replicated || option_given(invocation, "max-replication-lag")) &&
        metrics->replication_lag_ms >
            option_value(invocation, "max-replication-lag", REPLICATION_LAG_DEFAULT_MS))
        find(check, STATE_WARNING, "the replica is behind by ",
             format_duration(metrics->replication_lag_ms).text);
    if (check->state == STATE_OK)
        find(check, STATE_OK, format_size(member_number(status, "free_bytes")).text, " free");
}

static void print_check(const struct invocation *invocation, struct health_check *check,
                        const struct metrics *metrics)
{
    static const char *const names[] = {"OK", "WARNING", "CRITICAL", "UNKNOWN"};

    if (invocation->json) {
        json_t *result = json_pack("{s:s, s:o}", "state", names[check->state], "text",
                                   describe_text(check->text));

        print_json(result);
        json_decref(result);
        return;
    }
    /* A bar would start the performance data, and a line end the long output. */
    for (char *at = check->text; (at = strpbrk(at, "|\n")) != NULL;)
        *at = ' ';
    printf("REDOUBT %s - %s", names[check->state], check->text);
    if (metrics->status)
        printf(" | used=%" PRIu64 "B;;;0;%" PRIu64 " snapshots=%" PRIu64 " snapshot_age=%" PRIu64
               "s",
               member_number(metrics->status, "used_bytes"),
               member_number(metrics->status, "capacity"),
               member_number(metrics->status, "snapshots"), metrics->snapshot_age_ms / 1000);
    putchar('\n');
}

static int report_silence(const struct invocation *invocation, const char *reason)
{
    struct health_check check = {STATE_OK, ""};

    find(&check, STATE_CRITICAL, "", reason);
    print_check(invocation, &check, &(struct metrics){0});
    return check.state;
}

static int gather_in_time(struct invocation *invocation, deadline_answer *otherwise,
                          struct metrics *metrics, struct problem *problem)
{
    deadline_start(invocation, otherwise);

    int error = metrics_gather(session_control(invocation), metrics, problem);

    deadline_met();
    return error;
}

/* A stuck server keeps the connection of each check that gave up, until it has no more. */
static bool is_silence(int error)
{
    return error == -ETIMEDOUT || error == -EUSERS;
}

int status_check(struct invocation *invocation)
{
    struct health_check check = {STATE_OK, ""};
    struct problem problem;
    struct metrics metrics;
    int error = gather_in_time(invocation, report_silence, &metrics, &problem);

    if (!error)
        examine(invocation, &metrics, &check);
    else
        find(&check, is_silence(error) ? STATE_CRITICAL : STATE_UNKNOWN, "", problem.text);
    print_check(invocation, &check, &metrics);
    metrics_free(&metrics);
    return check.state;
}

int status_refused(char **words, int status)
{
    while (*words && strcmp(*words, "--check") != 0)
        words++;
    if (!*words)
        return status;
    puts("REDOUBT UNKNOWN - the command line is wrong; run it by hand to see why");
    return STATE_UNKNOWN;
}

static int run_metrics(struct invocation *invocation)
{
    struct problem problem;
    struct metrics metrics;

    if (gather_in_time(invocation, NULL, &metrics, &problem) != 0)
        return fail("%s", problem.text);
    metrics_print(&metrics, stdout);
    metrics_free(&metrics);
    return EXIT_DONE;
}

static const struct command metrics_command = {
    .name = "metrics",
    .operands = "VOL",
    .group = GROUP_RANSOMWARE,
    .summary = "Print a volume's metrics for Prometheus",
    .details = "A policy's [metrics] section keeps the same text in a file, for the node "
               "exporter's textfile collector. It needs no key.",
    .example = "redoubt metrics office.rdbt",
    .run = run_metrics,
};
COMMAND(metrics_command)
