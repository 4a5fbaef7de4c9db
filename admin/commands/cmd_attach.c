/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt attach */
#include "admin/cli/output.h"
#include "admin/fileserver/attach/attachment.h"
#include "common/child.h"
#include "common/heap_text.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const struct command_option options[] = {
    {"mkfs", OPTION_TEXT, "ext4|xfs|f2fs", "format the volume, which must be blank"},
    {"partition", OPTION_NUMBER, "N", "which one to mount, if the disk has several"},
    {"options", OPTION_TEXT, "LIST", "further mount options, as for mount -o"},
    {"driver", OPTION_TEXT, "nbd|fuse", "insist on the kernel's driver, or on a loop device"},
    {0},
};

static int choose_format(struct invocation *invocation, struct attach_plan *plan)
{
    const char *name = option_text(invocation, "mkfs");
    if (!name)
        return EXIT_DONE;
    plan->format = filesystem_named(name);
    if (!plan->format || !plan->format->mkfs)
        return fail_usage(invocation, "--mkfs takes ext4, xfs or f2fs, not \"%s\"", name);
    if (!child_installed(plan->format->mkfs[0]))
        return fail("--mkfs %s needs the program %s: install it", name, plan->format->mkfs[0]);
    return EXIT_DONE;
}

static int choose_driver(struct invocation *invocation, struct attach_plan *plan)
{
    const char *name = option_text(invocation, "driver");
    if (!name)
        plan->driver = DRIVER_BEST;
    else if (!strcmp(name, "nbd"))
        plan->driver = DRIVER_NBD;
    else if (!strcmp(name, "fuse"))
        plan->driver = DRIVER_FUSE;
    else
        return fail_usage(invocation, "--driver takes nbd or fuse, not \"%s\"", name);
    return EXIT_DONE;
}

static void print_attached(const json_t *result)
{
    printf("Attached %s%s from %s.\n", member_text(result, "filesystem"),
           member_flag(result, "read_only") ? ", read-only," : "", member_text(result, "device"));
}

static int run(struct invocation *invocation)
{
    struct attach_plan plan = {.mount_options = option_text(invocation, "options"),
                               .partition = option_value(invocation, "partition", 0)};
    AUTO_FREE char *uri = NULL;
    if (option_given(invocation, "partition") &&
        (!plan.partition || option_given(invocation, "mkfs")))
        return fail_usage(invocation, "--partition counts from 1, and does not go with --mkfs");
    int status = choose_format(invocation, &plan);
    if (!status)
        status = choose_driver(invocation, &plan);
    if (!status)
        status = bridge_plan_from(invocation, &uri, &plan.bridge);
    if (status)
        return status;

    struct attachment attachment;
    struct problem problem;
    catch_interrupts();
    if (attachment_create(&plan, invocation->operands[1], &attachment, &problem)) {
        attachment_close(&attachment);
        return fail("%s", problem.text);
    }
    AUTO_FREE char *device = device_path(&attachment.state);
    AUTO_FREE char *log = state_path(&attachment.state, "log");
    json_t *result = json_pack("{s:s, s:s, s:b, s:s}", "device", device, "filesystem",
                               attachment_filesystem(&attachment)->name, "read_only",
                               attachment_is_read_only(&attachment), "log", log);
    attachment_close(&attachment);
    return print_result(invocation, result, print_attached);
}

static const struct command attach = {
    .name = "attach",
    .operands = "URI MOUNTPOINT",
    .group = GROUP_FILE_SERVER,
    .summary = "Mount a volume or a snapshot on this file server",
    .details = "Uses the kernel's nbd driver where there is one, else FUSE and a loop device. "
               "If the server restarts, programs wait for it and no write is lost. Before the "
               "volume is full, saves fail as on a full disk. After `redoubt resize` the "
               "filesystem grows by itself. A snapshot is "
               "mounted read-only, with its journal replayed in memory; so is one of NTFS, without "
               "its log. Needs root.",
    .example = "redoubt attach nbd://localhost/office /srv/office --mkfs ext4\n"
               "redoubt attach nbd://localhost/office@monday /mnt/monday",
    .takes = TAKES_JSON,
    .options = {options, bridge_options},
    .run = run,
};
COMMAND(attach)
