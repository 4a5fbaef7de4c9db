/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt scrub. */
#include "admin/commands/cmd_scrub.h"

#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"
#include "common/bytes.h"
#include "control/control_record.h"
#include "volume/describe.h"

#include <errno.h>

#define SETBACKS_MAX 8

/* Opens the volume for writing, as a server would, and closes it again. */
static int try_opening(struct invocation *invocation, bool discard_journal, struct problem *problem)
{
    struct control_options options = session_options(invocation);
    options.discard_journal = discard_journal;
    struct control *control = control_new(invocation->operands[0], &options);
    if (!control)
        return problem_set(problem, -ENOMEM, "out of memory");
    int error = control_call(control, "checkpoint", NULL, NULL, problem);
    int close_error = control_close(control, error ? NULL : problem);
    return error ? error : close_error;
}

/* A sound journal is replayed as ever, so the flag does no harm where it is not needed. */
static int discard_damaged_journal(struct invocation *invocation, bool *discarded)
{
    struct problem problem;
    int error = try_opening(invocation, false, &problem);
    *discarded = error == -EUCLEAN;
    if (*discarded)
        error = try_opening(invocation, true, &problem);
    if (error)
        return fail("%s", problem.text);
    if (*discarded)
        control_record(session_control(invocation), "journal-discarded", NULL);
    if (*discarded)
        notice("the journal was damaged, and the writes in it from the damage on were given up; "
               "check the filesystem on the volume before using it");
    return EXIT_DONE;
}

static int scrub_once(struct invocation *invocation, const char *resume, json_t **report)
{
    const bool repair = !option_given(invocation, "no-repair");
    json_t *arguments = json_pack("{s:b}", "repair", repair);
    if (resume)
        json_object_set_new(arguments, "resume", describe_text(resume));
    return session_call(invocation, "scrub", arguments, report);
}

/*
 * Each round is followed by a fresh scrub, which proves the repairs, brings the volume's status up
 * to date, and lists ranges that did not fit the report before. A mended node can bring more losses
 * to light, but a disk that keeps no repair must not make it go on for ever.
 */
static int repair_from(struct invocation *invocation, const char *replica, json_t **report)
{
    uint64_t total = 0;
    int status = EXIT_DONE;
    unsigned setbacks = 0;
    for (uint64_t fewest = UINT64_MAX, mended = 1; status == EXIT_DONE && mended > 0;) {
        const uint64_t lost = member_number(*report, "lost");
        if (lost == 0 || (lost >= fewest && ++setbacks > SETBACKS_MAX))
            break;
        fewest = min_u64(fewest, lost);

        status =
            scrub_repair_from(invocation, replica, json_object_get(*report, "damage"), &mended);
        total += mended;
        json_t *fresh = NULL;
        if (status == EXIT_DONE && mended > 0)
            status = scrub_once(invocation, NULL, &fresh);
        if (fresh) {
            const uint64_t repaired =
                member_number(*report, "repaired") + member_number(fresh, "repaired");
            json_object_set_new(fresh, "repaired", json_integer((json_int_t)repaired));
            json_decref(*report);
            *report = fresh;
        }
    }
    json_object_set_new(*report, "fetched", json_integer((json_int_t)total));
    if (total > 0)
        json_object_set_new(*report, "clean", json_false());
    return status;
}

static int run(struct invocation *invocation)
{
    const char *replica = option_text(invocation, "repair-from");
    const bool discard = option_given(invocation, "discard-journal");
    if (option_given(invocation, "no-repair") && (replica || discard))
        return fail_usage(invocation, "--no-repair cannot go with --%s",
                          replica ? "repair-from" : "discard-journal");

    bool discarded = false;
    json_t *report = NULL;
    int status = discard ? discard_damaged_journal(invocation, &discarded) : EXIT_DONE;
    if (status == EXIT_DONE)
        status = scrub_once(invocation, option_text(invocation, "resume"), &report);
    if (status != EXIT_DONE)
        return status;

    /* A replica out of reach has said so, and the damage is still the news. */
    if (replica)
        (void)repair_from(invocation, replica, &report);
    json_object_set_new(report, "journal_discarded", json_boolean(discarded));
    if (discarded)
        json_object_set_new(report, "clean", json_false());

    const bool clean = member_flag(report, "clean");
    print_result(invocation, report, scrub_print_report);
    return clean ? EXIT_DONE : EXIT_DAMAGE;
}

static const struct command_option options[] = {
    {"no-repair", OPTION_FLAG, NULL, "only report"},
    {"resume", OPTION_TEXT, "BOOKMARK", "go on from where a scrub said that it stopped"},
    {"repair-from", OPTION_TEXT, "REPLICA",
     "fetch lost blocks and parts of the map from this replica"},
    {"discard-journal", OPTION_FLAG, NULL,
     "open a volume whose journal is damaged or lost, or a copy made while it was served, giving "
     "up what is missing"},
    {0},
};

static const struct command scrub_command = {
    .name = "scrub",
    .operands = "VOL",
    .group = GROUP_VOLUMES,
    .summary = "check everything stored, and repair what can be",
    .details = "Reads each block once, however many snapshots share it, while clients go on. It "
               "names each damaged range and the versions that show it, repairs metadata from its "
               "second copy and reclaims leaked space.\n\n"
               "Without the key it finds accidents; with the key, deliberate edits too. It never "
               "prompts, and a server uses the key that it has loaded. The exit status is 3 if "
               "damage was found, even if all of it was repaired.",
    .example = "redoubt scrub office.rdbt\n"
               "redoubt scrub office.rdbt --key-file office.key --json",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {options, link_options, bucket_access_options},
    .run = run,
};
COMMAND(scrub_command)
