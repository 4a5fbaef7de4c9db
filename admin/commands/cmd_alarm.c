/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt alarm show, raise and acknowledge */
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "volume/describe.h"

static void print_alarm(const json_t *alarm)
{
    const json_t *latest = json_object_get(alarm, "latest");

    if (!member_number(alarm, "count")) {
        puts("No alarm has been raised.");
        return;
    }
    printf("%s %s from %s: %s\n",
           member_flag(alarm, "active") ? "ALARM since" : "No alarm is active. The last was at",
           member_text(alarm, "time"), member_text(alarm, "source"), member_text(alarm, "reason"));
    if (latest)
        printf("Then from %s: %s\n", member_text(latest, "source"), member_text(latest, "reason"));
    if (member_flag(alarm, "active"))
        printf("Pruning is suspended%s. Run `redoubt recover`, or `redoubt alarm acknowledge` if "
               "all is well.\n",
               member_flag(alarm, "read_only") ? " and writes are refused" : "");
}

static int call_and_print(struct invocation *invocation, const char *operation, json_t *arguments,
                          int status_if_active)
{
    json_t *reply = NULL;
    int status = session_call(invocation, operation, arguments, &reply);

    if (status != EXIT_DONE)
        return status;

    json_t *alarm = json_incref(json_object_get(reply, "alarm"));
    bool active = member_flag(alarm, "active");

    json_decref(reply);
    print_result(invocation, alarm, print_alarm);
    return active ? status_if_active : EXIT_DONE;
}

static int run_show(struct invocation *invocation)
{
    return call_and_print(invocation, "alarm.status", NULL, EXIT_DAMAGE);
}

static int run_raise(struct invocation *invocation)
{
    const char *reason = invocation->operands[1] ? invocation->operands[1] : "raised by hand";

    return call_and_print(invocation, "alarm.raise",
                          json_pack("{s:o}", "reason", describe_text(reason)), EXIT_DONE);
}

static int run_acknowledge(struct invocation *invocation)
{
    return call_and_print(invocation, "alarm.acknowledge", NULL, EXIT_DONE);
}

static const struct command show_command = {
    .name = "alarm show",
    .operands = "VOL",
    .group = GROUP_RANSOMWARE,
    .summary = "Show a volume's alarm",
    .details = "The exit status is 3 while one is active.",
    .example = "redoubt alarm show office.rdbt",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_show,
};
COMMAND(show_command)

static const struct command raise_command = {
    .name = "alarm raise",
    .operands = "VOL [REASON]",
    .group = GROUP_RANSOMWARE,
    .summary = "Raise the alarm by hand",
    .details = "Like any alarm, it locks the last clean snapshots (for 30 days unless the policy "
               "says otherwise), marks later ones suspect and suspends pruning.",
    .example = "redoubt alarm raise office.rdbt 'ransom note at reception'",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_raise,
};
COMMAND(raise_command)

static const struct command acknowledge_command = {
    .name = "alarm acknowledge",
    .operands = "VOL",
    .group = GROUP_RANSOMWARE,
    .summary = "End an alarm without rolling back",
    .details = "Pruning and writes resume, and later snapshots are judged against what the volume "
               "holds now. The locks that the alarm set stay. This also ends the warning that an "
               "attachment may have lost writes.",
    .example = "redoubt alarm acknowledge office.rdbt",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_acknowledge,
};
COMMAND(acknowledge_command)
