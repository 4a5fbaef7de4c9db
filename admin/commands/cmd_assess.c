/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt assess and redoubt validate: two ways to ask whether a snapshot is any good. */
#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"
#include "snapshotter/files/contents.h"
#include "snapshotter/files/disk_file.h"
#include "snapshotter/files/validate.h"

static json_t *describe_evidence(const struct evidence *evidence)
{
    return json_pack(
        "{s:I, s:I, s:I, s:i, s:i, s:i, s:i}", "sampled_bytes", (json_int_t)evidence->sampled_bytes,
        "unexplained_random_bytes", (json_int_t)evidence->noise_bytes, "structured_bytes_replaced",
        (json_int_t)evidence->replaced_bytes, "signatures_destroyed", evidence->signatures_lost,
        "blocks_partly_scrambled", evidence->blocks_patched, "files_in_unknown_format",
        evidence->files_unknown, "files_in_known_format", evidence->files_known);
}

static void print_assessment(const json_t *result)
{
    const json_t *reasons = json_object_get(result, "reasons");

    printf("From %s to %s: %s\n", member_text(result, "old"), member_text(result, "new"),
           member_flag(result, "blind") ? "no verdict is possible"
                                        : member_text(result, "verdict"));
    for (size_t i = 0; i < json_array_size(reasons); i++)
        printf("  - %s\n", json_string_value(json_array_get(reasons, i)));
}

static int run_assess(struct invocation *invocation)
{
    const char *old = invocation->operands[1];
    const char *new = invocation->operands[2];
    struct assessment assessment;
    struct problem problem;
    int error =
        assess_snapshots(session_control(invocation), old, new, false, &assessment, &problem);

    if (error)
        return fail_with(error, &problem);

    json_t *reasons = json_array();

    for (unsigned i = 0; i < assessment.reason_count; i++)
        json_array_append_new(reasons, json_string(assessment.reasons[i]));
    print_result(invocation,
                 json_pack("{s:s, s:s, s:s, s:b, s:o, s:o}", "old", old, "new", new, "verdict",
                           assessment.suspect ? "suspect" : "clean", "blind", assessment.blind,
                           "reasons", reasons, "evidence", describe_evidence(&assessment.evidence)),
                 print_assessment);
    return assessment.suspect ? EXIT_DAMAGE : EXIT_DONE;
}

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

    disk_file_prepare();

    /* An interruption stops the checker, but not the calls that clear up after it. */
    struct control_options options = session_options(invocation);

    options.cancelled = NULL;

    struct control *control = control_new(invocation->operands[0], &options);

    if (!control)
        return fail("out of memory");
    catch_interrupts();

    int error = validate_snapshot(control, name, interrupted, &validation, &problem);
    int closing_error = control_close(control, error ? NULL : &problem);

    error = error ? error : closing_error;
    if (error)
        return fail_with(error, &problem);
    print_result(invocation,
                 json_pack("{s:s, s:s, s:s}", "name", name, "validation",
                           validation_name(validation.result), "detail", validation.detail),
                 print_validation);
    return validation.result == VALIDATION_FAILED ? EXIT_DAMAGE : EXIT_DONE;
}

static const struct command assess_command = {
    .name = "assess",
    .operands = "VOL OLD NEW",
    .group = GROUP_RANSOMWARE,
    .summary = "Say whether what changed between two snapshots looks like ransomware",
    .details = "It reads a sample of the changed blocks, old beside new, and changes nothing. The "
               "two may be far apart, so that a slow attack adds up. The exit status is 3 for a "
               "suspect verdict.",
    .example = "redoubt assess office.rdbt monday tuesday",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_assess,
};
COMMAND(assess_command)

static const struct command validate_command = {
    .name = "validate",
    .operands = "VOL SNAPSHOT",
    .group = GROUP_RANSOMWARE,
    .summary = "Check the filesystem in a snapshot",
    .details = "It replays the journal on a throwaway clone, runs the filesystem's checker without "
               "privileges, and notes the result on the snapshot. The exit status is 3 if the "
               "filesystem has errors.",
    .example = "redoubt validate office.rdbt monday",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_validate,
};
COMMAND(validate_command)
