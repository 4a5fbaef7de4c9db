/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt validate: whether the filesystem in a snapshot is whole. */
#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"
#include "common/members.h"
#include "snapshotter/files/validate.h"

static void print_validation(const json_t *result)
{
    printf("Validation of %s: %s: %s\n", member_text(result, "name"),
           member_text(result, "validation"), member_text(result, "detail"));
}

static int run_validate(struct invocation *invocation)
{
    const char *name = invocation->operands[1];
    struct validation validation;
    struct problem problem;

    catch_interrupts();

    int error =
        validate_snapshot(session_control(invocation), name, interrupted, &validation, &problem);

    if (error)
        return fail_with(error, &problem);
    print_result(invocation,
                 json_pack("{s:s, s:s, s:s}", "name", name, "validation",
                           validation_name(validation.result), "detail", validation.detail),
                 print_validation);
    return validation.result == VALIDATION_FAILED ? EXIT_DAMAGE : EXIT_DONE;
}

static const struct command validate_command = {
    .name = "validate",
    .operands = "VOL SNAPSHOT",
    .group = GROUP_RANSOMWARE,
    .summary = "Check the filesystem in a snapshot",
    .details = "It replays the journal in memory, runs the filesystem's checker without "
               "privileges, and notes the result on the snapshot. The exit status is 3 if the "
               "filesystem has errors.",
    .example = "redoubt validate office.rdbt monday",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_validate,
};
COMMAND(validate_command)
