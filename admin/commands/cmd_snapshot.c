/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt snapshot create, list, lock and delete */
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"
#include "admin/commands/version_commands.h"
#include "common/child.h"
#include "common/units.h"

#include <string.h>

static void print_lock(const json_t *snapshot)
{
    if (member_flag(snapshot, "locked"))
        printf("%s is locked for %s, until %s at the earliest.\n", member_text(snapshot, "name"),
               format_duration(member_number(snapshot, "lock_remaining_ms")).text,
               member_text(snapshot, "locked_until"));
    else
        printf("%s is not locked.\n", member_text(snapshot, "name"));
}

static void print_creation(const json_t *snapshot)
{
    printf("Created the snapshot %s, with %s changed since the one before.\n",
           member_text(snapshot, "name"),
           format_size(member_number(snapshot, "changed_bytes")).text);
    if (member_flag(snapshot, "locked"))
        print_lock(snapshot);
}

static int run_create(struct invocation *invocation)
{
    const char *clone = option_text(invocation, "clone");
    json_int_t lock_ms = (json_int_t)option_value(invocation, "lock", 0);
    json_t *arguments = json_pack(clone ? "{s:s, s:I, s:s}" : "{s:s, s:I}", "name",
                                  invocation->operands[1], "lock_ms", lock_ms, "clone", clone);
    return session_report(invocation, "snapshot.create", arguments, print_creation);
}

static const struct command_option create_options[] = {
    {"lock", OPTION_LONG_DURATION, "TIME",
     "keep anyone from deleting it for this long, such as 30d"},
    {"clone", OPTION_TEXT, "NAME", "take the snapshot of this clone, not of the volume itself"},
    {0},
};

static const struct command create_command = {
    .name = "snapshot create",
    .operands = "VOL NAME",
    .group = GROUP_HISTORY,
    .summary = "Keep the volume's present contents under a name",
    .details = "A snapshot is instant, and takes space only as the volume changes afterwards. "
               "Clients can read it as the export VOLUME@NAME. Names hold no @, + or /.",
    .example = "redoubt snapshot create office.rdbt monday --lock 30d",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {create_options},
    .run = run_create,
};
COMMAND(create_command)

static void add_notes(struct table *table, const json_t *snapshot)
{
    const char *origin = member_text(snapshot, "origin");
    const char *verdict = member_text(snapshot, "verdict");
    const char *validation = member_text(snapshot, "validation");
    bool judged = strcmp(verdict, "none") != 0, checked = strcmp(validation, "none") != 0;
    table_cell(table, "%s%s%s%s%s%s", origin, judged ? ", " : "", judged ? verdict : "",
               checked ? ", validation " : "", checked ? validation : "",
               member_flag(snapshot, "held") ? ", held" : "");
}

static void add_row(struct table *table, const json_t *snapshot)
{
    table_cell(table, "%s", member_text(snapshot, "name"));
    table_cell(table, "%s", member_text(snapshot, "time"));
    table_cell(table, "%s", format_size(member_number(snapshot, "changed_bytes")).text);
    table_cell(table, "%s", format_size(member_number(snapshot, "mapped_bytes")).text);
    if (member_flag(snapshot, "locked"))
        table_cell(table, "%s (%s)", member_text(snapshot, "locked_until"),
                   format_duration(member_number(snapshot, "lock_remaining_ms")).text);
    else
        table_cell(table, "-");
    add_notes(table, snapshot);
}

static int run_list(struct invocation *invocation)
{
    const struct history_list list = {
        .operation = "snapshot.list",
        .headings = WORDS("NAME", "TAKEN", ">CHANGED", ">DATA", "LOCKED UNTIL", "NOTES"),
        .add_row = add_row,
        .if_empty = "No snapshots. `redoubt snapshot create` takes one.",
    };
    return history_list(invocation, &list);
}

static const struct command list_command = {
    .name = "snapshot list",
    .operands = "VOL",
    .group = GROUP_HISTORY,
    .summary = "List snapshots, oldest first",
    .details = "CHANGED is what was written or trimmed since the snapshot before, and DATA is all "
               "that the snapshot shows. Times are UTC. No key is needed. VOL may be "
               "s3://BUCKET/PREFIX, and a key then leaves forgeries out.",
    .example = "redoubt snapshot list office.rdbt",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {bucket_access_options},
    .run = run_list,
};
COMMAND(list_command)

static int run_lock(struct invocation *invocation)
{
    if (!option_given(invocation, "for"))
        return fail_usage(invocation, "--for is missing: how long should the lock last?");
    return session_report(invocation, "snapshot.lock",
                          json_pack("{s:s, s:I}", "name", invocation->operands[1], "lock_ms",
                                    (json_int_t)option_value(invocation, "for", 0)),
                          print_lock);
}

static const struct command_option lock_options[] = {
    {"for", OPTION_LONG_DURATION, "TIME", "how long from now, such as 48h or 30d (required)"},
    {0},
};

static const struct command lock_command = {
    .name = "snapshot lock",
    .operands = "VOL SNAPSHOT",
    .group = GROUP_HISTORY,
    .summary = "Keep anyone from deleting a snapshot for a time",
    .details = "A lock can be extended, but nobody can shorten or remove it. It runs on the "
               "volume's own clock, which ignores the date and stands still while the host is off.",
    .example = "redoubt snapshot lock office.rdbt monday --for 90d",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {lock_options},
    .run = run_lock,
};
COMMAND(lock_command)

static int run_delete(struct invocation *invocation)
{
    const char *name = invocation->operands[1];
    if (option_given(invocation, "dry-run"))
        return session_report(invocation, "snapshot.forecast", json_pack("{s:s}", "name", name),
                              print_forecast);
    return session_report(
        invocation, "snapshot.delete",
        json_pack("{s:s, s:b}", "name", name, "wait", option_given(invocation, "wait")),
        print_deletion);
}

static const struct command_option delete_options[] = {
    {"dry-run", OPTION_FLAG, NULL, "only say how much space it would free"},
    {"wait", OPTION_FLAG, NULL, "return when its space is free, not as soon as it is gone"},
    {0},
};

static const struct command delete_command = {
    .name = "snapshot delete",
    .operands = "VOL SNAPSHOT",
    .group = GROUP_HISTORY,
    .summary = "Delete a snapshot that is not locked",
    .details = "The snapshot goes at once. Its space is freed in the background, and that work "
               "goes on after a restart.",
    .example = "redoubt snapshot delete office.rdbt monday --dry-run\n"
               "redoubt snapshot delete office.rdbt monday --wait",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {delete_options},
    .run = run_delete,
};
COMMAND(delete_command)
