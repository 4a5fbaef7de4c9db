/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/commands/version_commands.h"

#include "admin/cli/session.h"
#include "common/units.h"

struct printer {
    const struct history_list *list;
    bool json;
    struct table *table;
    size_t count;
};

static void print_item(void *context, json_t *item)
{
    struct printer *printer = context;
    if (printer->json) {
        printf("%s\n  ", printer->count ? "," : "[");
        json_dumpf(item, stdout, 0);
    } else {
        if (!printer->table)
            printer->table = table_new(printer->list->headings);
        printer->list->add_row(printer->table, item);
    }
    printer->count++;
}

int history_list(struct invocation *invocation, const struct history_list *list)
{
    struct printer printer = {.list = list, .json = invocation->json};
    const struct control_request request = {
        .operation = list->operation, .item = print_item, .context = &printer};
    int status = session_send(invocation, &request, NULL);
    /* A pager may keep us waiting, and must not keep the volume locked. */
    if (!status)
        status = session_end(invocation);
    if (printer.table)
        table_print(printer.table);
    else if (!status && printer.json)
        puts(printer.count ? "\n]" : "[]");
    else if (!status)
        puts(list->if_empty);
    return status;
}

void print_forecast(const json_t *result)
{
    printf("Deleting %s would free %s.\n", member_text(result, "name"),
           format_size(member_number(result, "freed_bytes")).text);
    if (member_flag(result, "deferred"))
        puts("Two branches grew from it, so its space is held until one of them goes.");
    if (member_flag(result, "locked"))
        printf("It cannot be deleted yet: it is locked for another %s.\n",
               format_duration(member_number(result, "lock_remaining_ms")).text);
    if (member_flag(result, "held"))
        puts("It cannot be deleted yet: replication holds it as a base.");
}

void print_deletion(const json_t *result)
{
    const char *space = "Its space is freed in the background while the volume is served.";
    if (member_flag(result, "deferred"))
        space = "Two branches grew from it, so its space is held until one of them goes.";
    else if (member_flag(result, "freed"))
        space = "Its space is free.";
    printf("Deleted %s. %s\n", member_text(result, "name"), space);
}
