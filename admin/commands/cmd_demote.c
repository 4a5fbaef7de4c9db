/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/output.h"
#include "admin/cli/session.h"

#include <stdio.h>

static void print_demoted(const json_t *result)
{
    printf("The volume is now a replica, and its last contents are the snapshot %s.\n",
           member_text(result, "name"));
}

static int run(struct invocation *invocation)
{
    json_t *result = NULL;
    int status =
        session_call(invocation, "demote",
                     json_pack("{s:s*}", "name", option_text(invocation, "name")), &result);
    return status != EXIT_DONE ? status : print_result(invocation, result, print_demoted);
}

static const struct command_option options[] = {
    {"name", OPTION_TEXT, "NAME", "for the snapshot of its contents (default: demoted-TIME)"},
    {0},
};

static const struct command demote_command = {
    .name = "demote",
    .operands = "VOL",
    .group = GROUP_REPLICAS,
    .summary = "make a primary a replica, for failback",
    .details = "Keeps the present contents as a snapshot, so nothing is lost, and keeps every "
               "lock. No client may be attached, and the volume may have no clones. `redoubt "
               "promote` undoes it.",
    .example = "redoubt demote office.rdbt",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {options},
    .run = run,
};
COMMAND(demote_command)
