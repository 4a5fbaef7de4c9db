/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt validate: whether the filesystem in a snapshot is whole. */
#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"
#include "common/members.h"
#include "control/control_record.h"
#include "snapshotter/files/validate.h"
#include "volume/describe.h"

#include <errno.h>

static void print_validation(const json_t *result)
{
    printf("Validation of %s: %s: %s\n", member_text(result, "name"),
           member_text(result, "validation"), member_text(result, "detail"));
}

/* A checker's own output may name files, and is in neither of these texts. */
static void record(struct invocation *invocation, int error, const struct validation *validation)
{
    const bool failed = error || validation->result == VALIDATION_FAILED;

    if (interrupted() || error == -ENOENT || error == -EINVAL || error == -ENOKEY ||
        error == -EKEYREJECTED || error == -EWOULDBLOCK)
        return;
    control_record(
        session_control(invocation), "validation",
        json_pack("{s:o*, s:o, s:s*, s:o*}", "ok",
                  failed || validation->result == VALIDATION_PASSED ? json_boolean(!failed) : NULL,
                  "snapshot", describe_text(invocation->operands[1]), "result",
                  error ? NULL : validation_name(validation->result), "error",
                  failed ? describe_text(error ? error_text(error) : validation->detail) : NULL));
}

static int run_validate(struct invocation *invocation)
{
    const char *name = invocation->operands[1];
    struct validation validation;
    struct problem problem;

    catch_interrupts();

    int error =
        validate_snapshot(session_control(invocation), name, interrupted, &validation, &problem);

    record(invocation, error, &validation);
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
