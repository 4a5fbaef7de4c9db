/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt log */
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "common/bytes.h"
#include "common/units.h"
#include "common/words.h"

#include <stdio.h>

static bool has_copies(const json_t *items)
{
    for (size_t i = 0; i < json_array_size(items); i++)
        if (json_object_get(json_array_get(items, i), "received"))
            return true;
    return false;
}

static void print_entries(const json_t *items)
{
    if (!json_array_size(items)) {
        puts("The log has no entries.");
        return;
    }
    struct table *table = table_new(WORDS("TIME", ">NUMBER", "EVENT", "WHO", "WHAT"));
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        table_cell(table, "%s", member_text(item, "time"));
        table_cell(table, "%s%" JSON_INTEGER_FORMAT, json_object_get(item, "received") ? "*" : "",
                   (json_int_t)member_number(item, "number"));
        table_cell(table, "%s", member_text(item, "event"));
        table_cell(table, "%s", member_text(item, "who"));
        table_cell(table, "%s", member_text(item, "message"));
    }
    table_print(table);
    if (has_copies(items))
        puts("* Received from another volume's log, and as true as its sender was at the time.");
}

static int report_faults(const json_t *faults)
{
    (void)fflush(stdout);
    for (size_t i = 0; i < json_array_size(faults); i++)
        notice("%s", json_string_value(json_array_get(faults, i)));
    notice("the log is NOT INTACT. Compare it with that of a replica or of the primary, and run "
           "`redoubt scrub` to see whether the disk is failing");
    return EXIT_DAMAGE;
}

static int run_log(struct invocation *invocation)
{
    const uint64_t since_ms =
        excess((uint64_t)wall_clock_ms(), option_value(invocation, "last", UINT64_MAX));
    json_t *result;
    int status = session_call(invocation, "log.list",
                              json_pack("{s:I}", "since_ms", (json_int_t)since_ms), &result);
    if (status)
        return status;
    /* A pager may keep us waiting, and must not keep the volume locked. */
    status = session_end(invocation);
    print_result(invocation, json_incref(json_object_get(result, "items")) ?: json_array(),
                 print_entries);
    if (!member_flag(result, "intact"))
        status = report_faults(json_object_get(result, "faults"));
    json_decref(result);
    return status;
}

static const struct command_option options[] = {
    {"last", OPTION_LONG_DURATION, "TIME", "show and check only this period, such as 30d"},
    {0},
};

static const struct command log_command = {
    .name = "log",
    .operands = "VOL",
    .group = GROUP_HISTORY,
    .summary = "Show who did what and when",
    .details = "Rollbacks, restores, deletions, changes of keys and policy, alarms, and each "
               "replication, scrub and validation, oldest first. Times are UTC. A replica also "
               "shows the log of its primary.\n\n"
               "The exit status is 3 if an entry was changed, removed or cut off. No key is "
               "needed, but with it a forger who recomputed the hashes is noticed too.",
    .example = "redoubt log office.rdbt\n"
               "redoubt log /mnt/usb/office.rdbt --last 30d --json",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {options},
    .run = run_log,
};
COMMAND(log_command)
