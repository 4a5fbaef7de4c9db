/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt snapshotter */
#include "admin/cli/output.h"
#include "admin/commands/policy_report.h"
#include "common/child.h"
#include "common/own_program.h"
#include "common/systemd_notify.h"
#include "common/units.h"
#include "log/log_caller.h"
#include "snapshotter/loop.h"
#include "volume/location.h"

#include <stdlib.h>
#include <sys/stat.h>

#define INTERRUPT_CHECK_MS 200

static int add_volumes(struct words *volumes, const char *path)
{
    struct problem problem;
    struct stat status;

    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return volumes_in_directory(path, volumes, &problem) ? fail("%s", problem.text) : EXIT_DONE;
    words_add(volumes, "%s", path);
    return EXIT_DONE;
}

/* Only a file can be read a second time. */
static void hand_over(struct policy_loop **loops, size_t count, const char *policy_file)
{
    struct policy next;
    struct problem problem;
    struct stat status;

    policy_default(&next);
    if (!policy_file || stat(policy_file, &status) != 0 || !S_ISREG(status.st_mode) ||
        policy_read(policy_file, &next, &problem) != 0)
        return;
    for (size_t i = 0; i < count; i++)
        policy_loop_hand_over(loops[i], &next);
}

/* A volume that cannot be watched is told of, and costs the others nothing. */
static int watch(const struct words *volumes, const struct policy *policy, const char *policy_file)
{
    struct policy_loop **loops = calloc(volumes->count + 1, sizeof(struct policy_loop *));
    struct problem problem;
    size_t count = 0;

    if (!loops)
        return fail("out of memory");
    if (!policy_reaches_somebody(policy))
        notice("an alarm would reach nobody. Set mail or webhook under [notify] in a policy file");
    setenv(CALLER_AGENT_VARIABLE, "snapshotter", true);
    catch_interrupts();
    for (size_t i = 0; i < volumes->count; i++) {
        if (policy_loop_start(volumes->list[i], policy, own_program(), &loops[count], &problem) ==
            0)
            count++;
        else
            fail("%s", problem.text);
    }
    if (count > 0)
        notify_ready();
    for (; count > 0 && !interrupted(); sleep_ms(INTERRUPT_CHECK_MS))
        for (size_t i = 0; i < count; i++)
            policy_loop_tick(loops[i]);
    hand_over(loops, count, policy_file);
    for (size_t i = 0; i < count; i++)
        policy_loop_ask_to_stop(loops[i]);
    for (size_t i = 0; i < count; i++)
        policy_loop_free(loops[i]);
    free(loops);
    return count > 0 ? EXIT_DONE : EXIT_FAILED;
}

static int run_snapshotter(struct invocation *invocation)
{
    struct words volumes = {0};
    struct policy policy;
    int status = policy_from_option(invocation, &policy);

    if (status != EXIT_DONE)
        return status;
    if (option_given(invocation, "check"))
        return policy_report(invocation, &policy);
    if (invocation->operand_count == 0)
        return fail_usage(invocation, "name a volume or a directory of them, or give --check");
    for (size_t i = 0; status == EXIT_DONE && i < invocation->operand_count; i++)
        status = add_volumes(&volumes, invocation->operands[i]);
    if (status == EXIT_DONE)
        status = watch(&volumes, &policy, option_text(invocation, "policy"));
    words_free(&volumes);
    return status;
}

static const struct command_option snapshotter_options[] = {
    {"policy", OPTION_TEXT, "FILE|default", "the policy (default: the built-in one)"},
    {"check", OPTION_FLAG, NULL, "explain the policy, try its replica and hook, and stop"},
    {0},
};

static const struct command snapshotter_command = {
    .name = "snapshotter",
    .operands = "[VOL|DIR...]",
    .group = GROUP_RANSOMWARE,
    .summary = "Take, judge and prune snapshots by a policy",
    .details = "`redoubt serve --policy` runs this by itself. Run it alone beside a server that "
               "was started otherwise, as the same user. It needs no key, stays in the foreground, "
               "and waits while the server is away.",
    .example = "redoubt snapshotter --policy office.policy --check\n"
               "redoubt snapshotter office.rdbt --policy office.policy",
    .takes = TAKES_JSON,
    .options = {snapshotter_options},
    .run = run_snapshotter,
};
COMMAND(snapshotter_command)
