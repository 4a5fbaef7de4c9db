/* SPDX-License-Identifier: BSD-3-Clause */
/* For monitoring: redoubt status --check, which speaks as a Nagios plugin, and redoubt metrics. */
#include "admin/cli/deadline.h"
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "admin/commands/cmd_status.h"
#include "snapshotter/health.h"
#include "snapshotter/metrics.h"
#include "volume/describe.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

const struct command_option status_check_options[] = {
    {"check", OPTION_FLAG, NULL, "print one line, and exit 0 to 3, as a Nagios plugin does"},
    {"expect-served", OPTION_FLAG, NULL, "with --check: it is critical if no server runs"},
    {"max-snapshot-age", OPTION_DURATION, "TIME",
     "with --check: warn of changes with no snapshot for this long (default: 2h)"},
    {"max-replication-lag", OPTION_DURATION, "TIME",
     "with --check: warn if any replica is this far behind (default: its --max-lag)"},
    {0},
};

static void print_check(const struct invocation *invocation, struct health_check *check,
                        const json_t *status)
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
    if (status)
        printf(" | used=%" PRIu64 "B;;;0;%" PRIu64 " snapshots=%" PRIu64 " snapshot_age=%" PRIu64
               "s",
               member_number(status, "used_bytes"), member_number(status, "capacity"),
               member_number(status, "snapshots"), member_number(status, "snapshot_age_ms") / 1000);
    if (json_is_integer(json_object_get(status, "days_left")))
        printf(" days_left=%" PRIu64, member_number(status, "days_left"));
    putchar('\n');
}

static int report_silence(const struct invocation *invocation, const char *reason)
{
    struct health_check check = {STATE_OK, ""};

    health_add(&check, STATE_CRITICAL, "", reason);
    print_check(invocation, &check, NULL);
    return check.state;
}

/* A stuck server keeps the connection of each check that gave up, until it has no more. */
static bool is_silence(int error)
{
    return error == -ETIMEDOUT || error == -EUSERS;
}

/* 0 only if it was not given. */
static uint64_t limit_of(const struct invocation *invocation, const char *name)
{
    return option_given(invocation, name) ? option_value(invocation, name, 0) ?: 1 : 0;
}

int status_check(struct invocation *invocation)
{
    const struct health_limits limits = {option_given(invocation, "expect-served"),
                                         limit_of(invocation, "max-snapshot-age")};
    const json_int_t lag_ms = (json_int_t)limit_of(invocation, "max-replication-lag");
    struct health_check check = {STATE_OK, ""};
    struct problem problem;
    json_t *status = NULL;

    deadline_start(invocation, report_silence);

    int error =
        control_call(session_control(invocation), "status",
                     lag_ms ? json_pack("{s:I}", "max_lag_ms", lag_ms) : NULL, &status, &problem);

    deadline_met();
    if (!error)
        health_judge(status, &limits, &check);
    else
        health_add(&check, is_silence(error) ? STATE_CRITICAL : STATE_UNKNOWN, "", problem.text);
    print_check(invocation, &check, status);
    json_decref(status);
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

    deadline_start(invocation, NULL);

    int error = metrics_gather(session_control(invocation), &metrics, &problem);

    deadline_met();
    if (error)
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
