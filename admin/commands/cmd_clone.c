/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt clone create, list and delete */
#include "admin/cli/session.h"
#include "admin/commands/version_commands.h"
#include "common/child.h"
#include "common/units.h"

static void print_creation(const json_t *clone)
{
    printf("Created the clone %s from %s. It is the writable export %s+%s.\n",
           member_text(clone, "name"), member_text(clone, "parent"), member_text(clone, "volume"),
           member_text(clone, "name"));
}

static int run_create(struct invocation *invocation)
{
    return session_report(invocation, "clone.create",
                          json_pack("{s:s, s:s}", "snapshot", invocation->operands[1], "name",
                                    invocation->operands[2]),
                          print_creation);
}

static const struct command create_command = {
    .name = "clone create",
    .operands = "VOL SNAPSHOT NAME",
    .group = GROUP_HISTORY,
    .summary = "Make a writable copy of a snapshot",
    .details = "A clone is instant, and takes space only as it is written. Clients reach it as the "
               "export VOLUME+NAME. Writing to it changes neither the snapshot nor the volume.",
    .example = "redoubt clone create office.rdbt monday trial",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_create,
};
COMMAND(create_command)

static void add_row(struct table *table, const json_t *clone)
{
    const char *parent = member_text(clone, "parent");
    table_cell(table, "%s", member_text(clone, "name"));
    table_cell(table, "%s", *parent ? parent : "-");
    table_cell(table, "%s", member_text(clone, "time"));
    table_cell(table, "%s", format_size(member_number(clone, "changed_bytes")).text);
}

static int run_list(struct invocation *invocation)
{
    const struct history_list list = {
        .operation = "clone.list",
        .headings = WORDS("NAME", "FROM", "MADE", ">CHANGED"),
        .add_row = add_row,
        .if_empty = "No clones. `redoubt clone create` makes one.",
    };
    return history_list(invocation, &list);
}

static const struct command list_command = {
    .name = "clone list",
    .operands = "VOL",
    .group = GROUP_HISTORY,
    .summary = "List clones",
    .example = "redoubt clone list office.rdbt",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_list,
};
COMMAND(list_command)

static int run_delete(struct invocation *invocation)
{
    const char *name = invocation->operands[1];
    if (option_given(invocation, "dry-run"))
        return session_report(invocation, "clone.forecast", json_pack("{s:s}", "name", name),
                              print_forecast);
    return session_report(invocation, "clone.delete",
                          json_pack("{s:s, s:b, s:b}", "name", name, "force",
                                    option_given(invocation, "force"), "wait",
                                    option_given(invocation, "wait")),
                          print_deletion);
}

static const struct command_option delete_options[] = {
    {"force", OPTION_FLAG, NULL, "go ahead with a client attached, whose requests then fail"},
    {"dry-run", OPTION_FLAG, NULL, "only say how much space it would free"},
    {"wait", OPTION_FLAG, NULL, "return when its space is free, not as soon as it is gone"},
    {0},
};

static const struct command delete_command = {
    .name = "clone delete",
    .operands = "VOL CLONE",
    .group = GROUP_HISTORY,
    .summary = "Delete a clone and what was written to it",
    .details = "To keep its contents, first run `redoubt snapshot create --clone NAME`.",
    .example = "redoubt clone delete office.rdbt trial",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {delete_options},
    .run = run_delete,
};
COMMAND(delete_command)
