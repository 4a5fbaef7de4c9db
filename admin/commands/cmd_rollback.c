/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt rollback */
#include "admin/cli/output.h"
#include "admin/cli/session.h"

static void print_rollback(const json_t *result)
{
    printf("Rolled back to %s.\nWhat the volume held until now is the snapshot %s;\n"
           "roll back to that to undo this.\n",
           member_text(result, "name"), member_text(result, "undo"));
    if (member_number(result, "connections_cut_off"))
        puts("Requests of the attached client fail from now on: detach it, and attach it again.");
}

static int run_rollback(struct invocation *invocation)
{
    json_t *arguments = json_pack("{s:s, s:b}", "name", invocation->operands[1], "force",
                                  option_given(invocation, "force"));
    const char *undo_name = option_text(invocation, "undo-name");
    if (arguments && undo_name &&
        json_object_set_new(arguments, "undo_name", json_string(undo_name)) != 0) {
        json_decref(arguments);
        arguments = NULL;
    }
    return session_report(invocation, "rollback", arguments, print_rollback);
}

static const struct command_option rollback_options[] = {
    {"force", OPTION_FLAG, NULL, "go ahead with a client attached, whose requests then fail"},
    {"undo-name", OPTION_TEXT, "NAME",
     "the name for the snapshot of the present state (default: before-rollback-TIME)"},
    {0},
};

static const struct command rollback_command = {
    .name = "rollback",
    .operands = "VOL SNAPSHOT",
    .group = GROUP_HISTORY,
    .summary = "Return a volume to a snapshot, losing nothing",
    .details = "The present state is kept as a new snapshot, and later snapshots stay too. It is "
               "instant, and works on a full volume. Detach the file server first.",
    .example = "redoubt rollback office.rdbt monday",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {rollback_options},
    .run = run_rollback,
};
COMMAND(rollback_command)
