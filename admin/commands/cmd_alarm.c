/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt alarm show, raise and acknowledge */
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "admin/commands/damage_report.h"
#include "snapshotter/verdicts.h"
#include "volume/describe.h"

#include <inttypes.h>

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
}

static void print_advice(const json_t *alarm)
{
    if (member_flag(alarm, "active"))
        printf("%sRun `redoubt recover`, or `redoubt alarm acknowledge` if all is well.\n",
               member_flag(alarm, "read_only") ? "Writes are refused. " : "");
}

/* The names of folders are not stored with the alarm, where they could be read without the key. */
static void show_damage(struct invocation *invocation, json_t *alarm)
{
    const struct passphrase *key;
    struct damage_report report = {0};
    struct browsing browsing;
    struct problem problem;

    if (!control_is_served(invocation->operands[0]) &&
        session_passphrase(invocation, false, &key, &problem) != 0)
        return;
    fflush(stdout);
    if (browsing_begin(&browsing, invocation) == EXIT_DONE) {
        if (damage_summarise(&browsing, NULL, &report, &problem) != 0) {
            notice("the damaged files cannot be named: %s", problem.text);
        } else if (invocation->json) {
            json_object_set_new(alarm, "damage", damage_describe(&report));
        } else {
            printf("Files that are damaged since %s: %" PRIu64 "\n", report.since->name,
                   report.damaged);
            damage_print_folders(&report);
        }
    }
    damage_clear(&report);
    browsing_end(&browsing);
}

static int call_and_print(struct invocation *invocation, const char *operation, bool with_damage,
                          int status_if_active)
{
    json_t *reply = NULL;
    int status = session_call(invocation, operation, NULL, &reply);

    if (status != EXIT_DONE)
        return status;

    json_t *alarm = json_object_get(reply, "alarm");
    bool active = member_flag(alarm, "active");

    if (!invocation->json)
        print_alarm(alarm);
    if (active && with_damage)
        show_damage(invocation, alarm);
    (invocation->json ? print_json : print_advice)(alarm);
    json_decref(reply);
    return active ? status_if_active : EXIT_DONE;
}

static int run_show(struct invocation *invocation)
{
    return call_and_print(invocation, "alarm.status", true, EXIT_DAMAGE);
}

/* A snapshotter would look back too, but there may be none. */
static int run_raise(struct invocation *invocation)
{
    const char *reason = invocation->operands[1] ? invocation->operands[1] : "raised by hand";
    struct verdicts verdicts = {.control = session_control(invocation),
                                .trail.progress = progress_step};
    struct problem problem;
    int status = session_call(invocation, "alarm.raise",
                              json_pack("{s:o}", "reason", describe_text(reason)), NULL);

    if (status != EXIT_DONE)
        return status;
    if (verdicts_look_back(&verdicts, &problem) != 0)
        notice("the alarm stands, but where the damage began is not known: %s", problem.text);
    progress_clear();
    verdicts_end(&verdicts);
    return call_and_print(invocation, "alarm.status", false, EXIT_DONE);
}

static int run_acknowledge(struct invocation *invocation)
{
    return call_and_print(invocation, "alarm.acknowledge", false, EXIT_DONE);
}

static const struct command show_command = {
    .name = "alarm show",
    .operands = "VOL",
    .group = GROUP_RANSOMWARE,
    .summary = "Show a volume's alarm",
    .details = "While one is active, it counts the damaged files by folder, and exits with 3.",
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
    .details =
        "It looks back for where the damage began, locks the last clean snapshots (for 30 days "
        "unless the policy says otherwise), and marks later ones suspect.",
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
    .details =
        "It says that all is well: writes resume, no snapshot so far is doubted any more, and "
        "later ones are judged against what the volume holds now. The locks that the alarm set "
        "stay. This also ends the warning that an attachment may have lost writes.",
    .example = "redoubt alarm acknowledge office.rdbt",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_acknowledge,
};
COMMAND(acknowledge_command)
