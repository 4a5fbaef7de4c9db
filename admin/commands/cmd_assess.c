/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt assess: whether the change between two snapshots looks like ransomware. */
#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"
#include "admin/commands/browsing.h"
#include "common/heap_text.h"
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

static int weigh_files(struct browsing *browsing, struct suspicion *suspicion,
                       struct problem *problem)
{
    int error = 0;

    for (size_t i = 1; !error && i <= 2; i++) {
        const struct listed_snapshot *entry;

        error = snapshot_list_named(&browsing->history, browsing->invocation->operands[i], &entry,
                                    problem);
        if (!error)
            error = trail_step(&browsing->trail, entry, false, problem);
    }
    return error ? error : trail_weigh(&browsing->trail, WEIGH_AT_REST, suspicion, problem);
}

static void add_reason(json_t *reasons, char *text)
{
    json_array_append_new(reasons, describe_text(text));
    text_free(&text);
}

/* As the snapshotter does: by files, and by blocks for what those leave unexplained. */
static int judge(struct browsing *browsing, const struct assessment *blocks)
{
    const struct invocation *invocation = browsing->invocation;
    struct suspicion files = {0};
    struct problem problem;
    const int error = weigh_files(browsing, &files, &problem);

    if (error && !files_are_unreadable(error))
        return fail_with(error, &problem);

    const bool by_blocks =
        error || (!files.suspect && browsing->trail.unexplained && blocks->suspect);
    const bool suspect = by_blocks ? blocks->suspect : files.suspect;
    AUTO_FREE char *damage = suspicion_text(&files);
    json_t *reasons = json_array();

    for (unsigned i = 0; by_blocks && i < blocks->reason_count; i++)
        add_reason(reasons, text_copy(blocks->reasons[i]));
    if (by_blocks)
        add_reason(reasons, text_format("this goes by blocks: %s",
                                        error ? problem.text : "no file accounts for them"));
    else
        add_reason(reasons, files.files ? text_format("damage to %s", damage)
                                        : text_copy("no file was damaged"));
    print_result(invocation,
                 json_pack("{s:s, s:s, s:s, s:b, s:s, s:I, s:o, s:o}", "old",
                           invocation->operands[1], "new", invocation->operands[2], "verdict",
                           suspect ? "suspect" : "clean", "blind", by_blocks && blocks->blind, "by",
                           by_blocks ? "blocks" : "files", "damaged_files", (json_int_t)files.files,
                           "reasons", reasons, "evidence", describe_evidence(&blocks->evidence)),
                 print_assessment);
    return suspect ? EXIT_DAMAGE : EXIT_DONE;
}

static int run_assess(struct invocation *invocation)
{
    struct assessment blocks;
    struct browsing browsing;
    struct problem problem;
    const int error = assess_snapshots(session_control(invocation), invocation->operands[1],
                                       invocation->operands[2], false, &blocks, &problem);

    if (error)
        return fail_with(error, &problem);

    int status = browsing_begin(&browsing, invocation);

    if (status == EXIT_DONE)
        status = judge(&browsing, &blocks);
    browsing_end(&browsing);
    return status;
}

static const struct command assess_command = {
    .name = "assess",
    .operands = "VOL OLD NEW",
    .group = GROUP_RANSOMWARE,
    .summary = "Say whether what changed between two snapshots looks like ransomware",
    .details =
        "It compares their files or, where it cannot read those, a sample of the changed blocks, "
        "and "
        "changes nothing. The two may be far apart, so that a slow attack adds up. The exit status "
        "is 3 for a suspect verdict.",
    .example = "redoubt assess office.rdbt monday tuesday",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_assess,
};
COMMAND(assess_command)
