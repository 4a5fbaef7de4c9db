/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt resize */
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "common/units.h"
#include "volume/backing.h"

static void print_sizes(const json_t *result)
{
    printf("The size is %s and the capacity %s.\n", format_size(member_number(result, "size")).text,
           format_size(member_number(result, "capacity")).text);
    if (member_number(result, "size") != member_number(result, "old_size"))
        puts("An attached ext4 or XFS now grows by itself, or at the next attach; the file "
             "server's\n"
             "log says so, or why not. Over iSCSI, extend the partition on the client.");
}

static int run_resize(struct invocation *invocation)
{
    uint64_t size = option_value(invocation, "size", 0);
    uint64_t capacity = option_value(invocation, "capacity", 0);
    if (!size && !capacity)
        return fail_usage(invocation, "give a new --size, a new --capacity, or both");
    struct problem problem;
    if (backing_check_capacity(invocation->operands[0], capacity, &problem) != 0)
        return fail("%s", problem.text);
    if (size < VOLUME_SIZE_MAX)
        size = (size + SECTOR_BYTES - 1) / SECTOR_BYTES * SECTOR_BYTES;
    return session_report(
        invocation, "resize",
        json_pack("{s:I, s:I}", "size", (json_int_t)size, "capacity", (json_int_t)capacity),
        print_sizes);
}

static const struct command_option resize_options[] = {
    {"size", OPTION_SIZE, "SIZE", "the new size of the disk that clients see"},
    {"capacity", OPTION_SIZE, "SIZE", "the new limit on the backing store, history included"},
    {0},
};

static const struct command resize_command = {
    .name = "resize",
    .operands = "VOL",
    .group = GROUP_VOLUMES,
    .summary = "Grow a volume's size or capacity",
    .details = "This works while the volume is served, and when it is full. Neither can shrink.",
    .example = "redoubt resize office.rdbt --size 200G --capacity 600G",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {resize_options},
    .run = run_resize,
};
COMMAND(resize_command)
