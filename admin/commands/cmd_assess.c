/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt assess: whether the change between two snapshots looks like ransomware. */
#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"
#include "snapshotter/files/contents.h"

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
