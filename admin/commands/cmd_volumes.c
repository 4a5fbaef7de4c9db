/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt volumes */
#include "admin/cli/output.h"
#include "admin/commands/local_volumes.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "common/words.h"

#include <unistd.h>

static void print_volumes(const json_t *result)
{
    const json_t *volumes = json_object_get(result, "volumes");
    const json_t *attachments = json_object_get(result, "attachments");
    struct table *table = table_new(WORDS("NAME", "STATE", "PATH"));
    for (size_t i = 0; i < json_array_size(volumes); i++) {
        const json_t *volume = json_array_get(volumes, i);
        table_cell(table, "%s", member_text(volume, "name"));
        table_cell(table, "%s",
                   member_flag(volume, "served")  ? "served"
                   : *member_text(volume, "path") ? "stopped"
                                                  : "on another machine");
        table_cell(table, "%s", member_text(volume, "path"));
    }
    (json_array_size(volumes) ? table_print : table_free)(table);
    if (!json_array_size(volumes))
        puts("No volume is set up on this machine. `redoubt setup` makes one.");
    for (size_t i = 0; i < json_array_size(attachments); i++)
        printf("Attached: %s\n", member_text(json_array_get(attachments, i), "mountpoint"));
}

/* The files stay mounted without these, so nothing else shows that they are missing. */
static json_t *stopped_units(const char *name)
{
    json_t *stopped = json_array();
    for (const char *const *kind = WORDS("share", "guard"); *kind; kind++) {
        AUTO_FREE char *unit = text_format("redoubt-%s@%s", *kind, name);
        struct problem ignored;
        if (child_run(WORDS("systemctl", "is-active", unit), NULL, &ignored) != 0 &&
            child_run(WORDS("systemctl", "is-enabled", unit), NULL, &ignored) == 0)
            json_array_append_new(stopped, json_string(unit));
    }
    return stopped;
}

static int run(struct invocation *invocation)
{
    if (geteuid() != 0)
        return fail("only root can list this machine's volumes; run it with sudo");
    json_t *volumes = local_volumes_list();
    for (size_t i = 0; invocation->json && i < json_array_size(volumes); i++) {
        json_t *volume = json_array_get(volumes, i);
        json_object_set_new(volume, "stopped_units", stopped_units(member_text(volume, "name")));
    }
    return print_result(
        invocation,
        json_pack("{s:o, s:o}", "volumes", volumes, "attachments", local_attachments_list()),
        print_volumes);
}

static const struct command volumes_command = {
    .name = "volumes",
    .group = GROUP_VOLUMES,
    .summary = "List the volumes that are set up on this machine, and what is attached",
    .details = "It finds those with a file in /var/lib/redoubt, or settings in /etc/redoubt.",
    .example = "redoubt volumes",
    .takes = TAKES_JSON,
    .run = run,
};
COMMAND(volumes_command)
