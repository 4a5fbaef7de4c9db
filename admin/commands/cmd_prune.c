/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"

#include <stdio.h>

static void print_pruned(const json_t *result)
{
    const json_t *names = json_object_get(result, "pruned");
    print_names(member_flag(result, "dry_run") ? "would prune" : "pruned", names);
    if (!json_array_size(names))
        puts("nothing to prune");
}

static int run(struct invocation *invocation)
{
    uint64_t keep_ms = option_value(invocation, "keep", 0);
    if (!keep_ms)
        return fail_usage(invocation, "say how much history to keep, such as --keep 90d");
    json_t *result = NULL;
    int status = session_call(invocation, "replica.prune",
                              json_pack("{s:I, s:b}", "keep_ms", (json_int_t)keep_ms, "dry_run",
                                        option_given(invocation, "dry-run")),
                              &result);
    return status != EXIT_DONE ? status : print_result(invocation, result, print_pruned);
}

static const struct command_option options[] = {
    {"keep", OPTION_LONG_DURATION, "TIME", "how far back the replica must be able to go"},
    {"dry-run", OPTION_FLAG, NULL, "only say what would go"},
    {0},
};

static const struct command prune_command = {
    .name = "prune",
    .operands = "VOL",
    .group = GROUP_REPLICAS,
    .summary = "delete a replica's old snapshots",
    .details = "A snapshot goes once the next one has been on the replica for the given time, on "
               "the replica's own clock. Locked and held snapshots stay, and so does the newest. "
               "It needs no key.",
    .example = "redoubt prune copy.rdbt --keep 90d",
    .takes = TAKES_JSON,
    .options = {options},
    .run = run,
};
COMMAND(prune_command)
