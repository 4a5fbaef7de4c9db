/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt files damaged */
#include "admin/commands/damage_report.h"
#include "common/heap_text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

struct naming {
    struct browsing browsing;
    struct damage_report report;
    bool quiet;      /* standard output carries the tar */
    bool incomplete; /* the tar lacks something */
};

static void print_damaged(struct browsing *browsing, const json_t *item, const char *kind)
{
    AUTO_FREE char *path = item_text(item, "path");
    AUTO_FREE char *remains = item_text(item, "remains");
    const bool elsewhere = *remains && strcmp(path, remains) != 0;
    progress_clear();
    if (!browsing->shown++)
        printf("%-9s  %-20s  %s\n", "DAMAGE", "LAST GOOD IN", "PATH");
    printf("%-9s  %-20s  %s%s%s\n", kind, item_snapshot(browsing, item, "last_good")->name, path,
           elsewhere ? " -> " : "", elsewhere ? remains : "");
}

static void show_item(void *context, json_t *item)
{
    struct naming *naming = context;
    struct browsing *browsing = &naming->browsing;
    if (json_object_get(item, "incomplete")) {
        AUTO_FREE char *path = item_text(item, "incomplete");
        notice("'%s' could not be read whole; see `redoubt files history`", path);
        naming->incomplete = true;
        return;
    }
    damage_count_item(&naming->report, item);
    if (naming->quiet || member_number(item, "kind") >= DAMAGE_LEFTOVER)
        return;

    const char *kind = damage_name(member_number(item, "kind"));
    if (!browsing->invocation->json)
        print_damaged(browsing, item, kind);
    else
        browsing_print_json(
            browsing,
            with_paths(json_pack("{s:s, s:s, s:o, s:I, s:s, s:o}", "damage", kind, "last_good",
                                 item_snapshot(browsing, item, "last_good")->name, "good_path",
                                 item_name(item, "good_path"), "size", member_number(item, "size"),
                                 "first_damaged", item_snapshot(browsing, item, "first_bad")->name,
                                 "remains", item_name(item, "remains")),
                       item));
}

static void print_summary(const struct naming *naming)
{
    const struct damage_report *report = &naming->report;
    progress_clear();
    if (!report->damaged && naming->browsing.trail.skipped) {
        puts("No file is damaged in the snapshots that could be read.");
    } else if (!report->damaged) {
        printf("No file has been damaged since %s.\n", report->since->name);
    } else {
        printf("\n%" PRIu64 " damaged since %s:\n", report->damaged, report->since->name);
        damage_print_folders(report);
        printf("On the file server, `redoubt restore MOUNTPOINT --since %s` puts them back.\n",
               report->since->name);
    }
    if (report->other_deletions)
        printf("%" PRIu64 " deleted in what looks like ordinary work; --deleted lists those too.\n",
               report->other_deletions);
}

static int report_damage(struct naming *naming, int output)
{
    struct browsing *browsing = &naming->browsing;
    const bool all = option_given(browsing->invocation, "deleted");
    json_t *result = NULL;
    const struct inquiry inquiry = {
        .operation = "report",
        .arguments =
            json_pack("{s:i, s:o*}", "deletions", all ? DELETIONS_ALL : naming->report.deletions,
                      "snapshots", output ? browsing_describe_line(browsing) : NULL),
        .item = show_item,
        .context = naming,
        .output = output};
    const int status = browsing_ask(browsing, &inquiry, &result);
    damage_count_result(&naming->report, result);
    json_decref(result);
    if (status == EXIT_FAILED)
        return status;
    if (!naming->quiet && browsing->invocation->json)
        browsing_end_json(browsing);
    else if (!naming->quiet)
        print_summary(naming);
    return naming->report.damaged || naming->incomplete || browsing->trail.skipped ? EXIT_DAMAGE
                                                                                   : status;
}

static int name_damage(struct naming *naming, int output)
{
    struct browsing *browsing = &naming->browsing;
    const char *wanted = option_text(browsing->invocation, "since");
    const struct listed_snapshot *since = NULL;
    struct problem problem;
    if (wanted && browsing_find(browsing, wanted, &since) != EXIT_DONE)
        return EXIT_FAILED;
    if (since && !since->in_line)
        return fail("a rollback has left %s behind; name a snapshot that the present grew from",
                    since->name);
    if (damage_trace(browsing, since, &naming->report, &problem) != 0)
        return fail("%s", problem.text);
    if (browsing->trail.skipped)
        notice("%u snapshots could not be read, so this may be incomplete; see `redoubt validate`",
               browsing->trail.skipped);
    return report_damage(naming, output);
}

static int run(struct invocation *invocation)
{
    const bool dry = option_given(invocation, "dry-run");
    const char *tar = dry ? NULL : option_text(invocation, "tar");
    struct naming naming = {.quiet = tar && strcmp(tar, "-") == 0};
    struct browsing_output output = {.fd = dry ? open("/dev/null", O_WRONLY | O_CLOEXEC) : 0};
    if (output.fd < 0)
        return fail("cannot open /dev/null");
    if (tar && browsing_output_begin(&output, tar) != EXIT_DONE)
        return EXIT_FAILED;
    int status = browsing_begin(&naming.browsing, invocation);
    naming.browsing.trail.partition = option_value(invocation, "partition", 0);
    if (status == EXIT_DONE)
        status = name_damage(&naming, output.fd);
    damage_clear(&naming.report);
    browsing_end(&naming.browsing);
    if (dry)
        close(output.fd);
    return tar ? browsing_output_end(&output, status) : status;
}

static const struct command_option options[] = {
    {"since", OPTION_TEXT, "SNAPSHOT",
     "one that is known to be good (default: the alarm's last clean one)"},
    {"deleted", OPTION_FLAG, NULL, "count every deleted file as lost"},
    {"tar", OPTION_TEXT, "FILE",
     "also write the good versions to this new tar, or - for standard output"},
    {"dry-run", OPTION_FLAG, NULL, "only read the good versions, to see whether they are whole"},
    {0},
};

static const struct command damaged_command = {
    .name = "files damaged",
    .operands = "VOL",
    .group = GROUP_RANSOMWARE,
    .summary = "Name the damaged and lost files, each with its last good snapshot",
    .details =
        "It follows every file up to the newest snapshot, and changes nothing. With no alarm "
        "and no --since it goes through all history since the last acknowledged alarm. The "
        "exit status is 3 if there is damage. Where `redoubt restore` cannot run, as on "
        "Windows, unpack the tar at the root of the disk.",
    .example = "redoubt files damaged office.rdbt\nredoubt files damaged windows.rdbt --since "
               "monday --tar good.tar",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {options, partition_options},
    .run = run,
};
COMMAND(damaged_command)
