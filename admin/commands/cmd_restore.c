/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt restore */
#include "admin/cli/output.h"
#include "admin/fileserver/restore/plan_log.h"
#include "admin/fileserver/restore/plan_report.h"
#include "common/escape.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

struct restoring {
    struct invocation *invocation;
    struct attachment attachment;
    struct history history;
    struct plan plan;
    char **paths;
};

/* From the root of the filesystem, though it may be typed in full. NULL if it leads upwards. */
static char *path_within(const char *mountpoint, const char *typed)
{
    const size_t length = strlen(mountpoint);
    const bool in_full =
        g_str_has_prefix(typed, mountpoint) && (typed[length] == '/' || !typed[length]);
    g_auto(GStrv) names = g_strsplit(typed + (in_full ? length : 0), "/", -1);
    if (g_strv_contains((const char *const *)names, ".."))
        return NULL;
    GString *path = g_string_new("");
    for (char **name = names; *name; name++)
        if (**name && strcmp(*name, ".") != 0)
            g_string_append_printf(path, "%s%s", path->len ? "/" : "", *name);
    return g_string_free(path, false);
}

static int take_paths(struct restoring *restoring, struct problem *problem)
{
    char **paths = restoring->paths = g_new0(char *, restoring->invocation->operand_count);
    for (const char **typed = restoring->invocation->operands + 1; *typed; typed++) {
        AUTO_FREE char *shown = escape_name(*typed);
        if (!**typed || !(*paths++ = path_within(restoring->attachment.mountpoint, *typed)))
            return problem_set(problem, -EINVAL,
                               "cannot use the path '%s': give it from the root of the "
                               "filesystem, without ..",
                               shown);
    }
    return 0;
}

static int find_last_clean(const struct history *history, const struct past_snapshot **clean,
                           struct problem *problem)
{
    for (size_t i = 0; i < history->line->len; i++) {
        *clean = history->line->pdata[i];
        if ((*clean)->identity.is_last_clean)
            return 0;
    }
    return problem_set(problem, -ENOENT,
                       "%s. Name a snapshot from before the damage with --since, or fetch PATHs "
                       "with --from; `redoubt snapshot list` on the storage host shows them",
                       history->alarm ? "no snapshot is known to be from before the alarm's damage"
                                      : "no alarm stands, so it is not known when damage began");
}

static int make_plan(struct restoring *restoring, struct problem *problem)
{
    const struct invocation *invocation = restoring->invocation;
    const struct history *history = &restoring->history;
    const char *name = option_text(invocation, "since") ?: option_text(invocation, "from");
    const struct past_snapshot *snapshot = NULL;
    int error = take_paths(restoring, problem);
    char *const *paths = restoring->paths;
    if (!error && option_given(invocation, "undo"))
        return plan_undo(&restoring->plan, option_text(invocation, "undo"), paths, problem);
    if (!error)
        error = name ? history_find(history, name, &snapshot, problem)
                     : find_last_clean(history, &snapshot, problem);
    if (error)
        return error;
    if (option_given(invocation, "from"))
        return plan_fetch(&restoring->plan, snapshot, paths, problem);
    const enum deletions deletions = option_given(invocation, "deleted") ? DELETIONS_ALL
                                     : history->alarm                    ? DELETIONS_LIKELY
                                                                         : DELETIONS_SUSPECT;
    return plan_repair(&restoring->plan, snapshot, deletions, paths, problem);
}

static int finish(const struct restoring *restoring, const struct applied *applied)
{
    const struct plan *plan = &restoring->plan;
    const uint64_t limit = option_value(restoring->invocation, "count", UINT64_MAX);
    if (restoring->invocation->json)
        (void)print_result(restoring->invocation, report_json(plan, applied, limit), NULL);
    else if (applied)
        report_result(plan, applied, restoring->attachment.mountpoint);
    if (applied && applied->ran_out_of_room)
        report_lack_of_room(plan);
    report_full_volume(plan);
    if (plan->unreadable)
        return fail("some files or folders could not be read, so the plan may lack some. Run this "
                    "again, and if that stays so, run `redoubt scrub` on the storage host");
    const size_t failed = plan_count(plan, OUTCOME_FAILED);
    return failed ? fail("%zu could not be restored; mend the cause and run this again", failed)
                  : EXIT_DONE;
}

static int carry_out(struct restoring *restoring)
{
    struct applied applied;
    struct problem problem;
    const int error = plan_apply(&restoring->plan, &applied, &problem);
    plan_log(&restoring->plan, error);
    const int status = finish(restoring, &applied);
    text_free(&applied.run_name);
    return error ? fail("%s", problem.text) : status;
}

/* A write that the server refuses leaves the filesystem failed. */
static int explain_refusal(const struct history *history)
{
    const struct past_snapshot *clean = NULL;
    struct problem ignored;
    AUTO_FREE char *since = escape_name(
        find_last_clean(history, &clean, &ignored) || !clean ? "SNAPSHOT" : clean->name);
    return fail("the volume refuses writes until its alarm ends. Roll back with `redoubt recover` "
                "on the storage host. Or run `redoubt alarm acknowledge` there, detach and attach "
                "here, and restore with --since %s",
                since);
}

static int plan_and_ask(struct restoring *restoring)
{
    const struct invocation *invocation = restoring->invocation;
    const bool yes = option_given(invocation, "yes"), dry = option_given(invocation, "dry-run");
    const bool only_plans = dry || (invocation->json && !yes);
    struct plan *plan = &restoring->plan;
    struct problem problem;
    int error = plan_start(plan, &restoring->history, &restoring->attachment, &problem);
    if (restoring->history.refuses_writes && !only_plans)
        return explain_refusal(&restoring->history);
    if (!error)
        error = make_plan(restoring, &problem);
    if (!error)
        plan_room(plan);
    if (error || interrupted())
        return fail("%s", interrupted() ? "interrupted; nothing was restored" : problem.text);
    const char *expected = option_text(invocation, "expect");
    if (expected && strcmp(expected, plan_digest(plan).text) != 0)
        return fail("the share has changed since that plan was made, so nothing was restored. "
                    "Look at the plan again");
    if (!invocation->json)
        report_plan(plan, dry);
    if (only_plans || !plan_count(plan, OUTCOME_PLANNED))
        return finish(restoring, NULL);
    if (!yes && !is_confirmed("Restore them?"))
        return fail("nothing was restored; answer y, or give --yes");
    return carry_out(restoring);
}

static int restore_attached(struct restoring *restoring)
{
    const struct attachment *attachment = &restoring->attachment;
    if (!attachment_is_mounted(attachment))
        return fail("%s is not mounted; detach it and attach it again", attachment->mountpoint);
    if (attachment_is_read_only(attachment))
        return fail("%s is read-only; name the mount point of the volume itself",
                    attachment->mountpoint);
    struct problem problem;
    int status;
    catch_interrupts();
    if (history_open(attachment, &restoring->history, &problem)) {
        status = fail("%s", problem.text);
    } else {
        status = plan_and_ask(restoring);
        plan_clear(&restoring->plan);
    }
    history_close(&restoring->history);
    return status;
}

static int run(struct invocation *invocation)
{
    const bool from = option_given(invocation, "from"), undo = option_given(invocation, "undo");
    if (option_given(invocation, "since") + from + undo > 1)
        return fail_usage(invocation, "give only one of --since, --from and --undo");
    if ((from || undo) && option_given(invocation, "deleted"))
        return fail_usage(invocation, "--deleted does not go with --from or --undo");
    if (from && invocation->operand_count == 1)
        return fail_usage(invocation, "--from needs the PATHs to fetch; / stands for all, and "
                                      "replaces good work too");
    if (geteuid() != 0)
        return fail("restore needs root; run it with sudo");
    struct restoring restoring = {.invocation = invocation};
    struct problem problem;
    const int error = attachment_open(invocation->operands[0], &restoring.attachment, &problem);
    attachment_unlock(&restoring.attachment);
    const int status = error ? fail("%s", problem.text) : restore_attached(&restoring);
    attachment_close(&restoring.attachment);
    g_strfreev(restoring.paths);
    return status;
}

static const struct command_option options[] = {
    {"since", OPTION_TEXT, "SNAPSHOT", "one known to be good (the alarm's last clean one)"},
    {"from", OPTION_TEXT, "SNAPSHOT", "fetch the PATHs from this one, damaged or not"},
    {"deleted", OPTION_FLAG, NULL, "also bring back files whose deletion looks ordinary"},
    {"undo", OPTION_TEXT, "NAME", "put back what an earlier restore set aside"},
    {"dry-run", OPTION_FLAG, NULL, "show the whole plan, and stop"},
    {"count", OPTION_NUMBER, "N", "name at most N files in the JSON; all are still restored"},
    {"expect", OPTION_TEXT, "DIGEST", "refuse if the plan is not the one with this digest"},
    {"yes", OPTION_FLAG, NULL, "restore without asking"},
    {0},
};

static const struct command restore = {
    .name = "restore",
    .operands = "MOUNTPOINT [PATH...]",
    .group = GROUP_RANSOMWARE,
    .summary = "Bring back damaged files, and leave good work alone",
    .details = "Run it on the file server, while the share is in use. Each damaged or lost file "
               "comes from the last snapshot in which it was good. PATHs, from the root of the "
               "filesystem, limit it to those. It shows its plan and asks. What it replaces goes "
               "to the folder .redoubt-restore or, short of space, stays in a snapshot. With "
               "--json it never asks, and acts only on --yes.",
    .example = "redoubt restore /srv/office\n"
               "redoubt restore /srv/office --since monday --dry-run\n"
               "redoubt restore /srv/office accounts/2031 --from monday",
    .takes = TAKES_JSON,
    .options = {options},
    .run = run,
};
COMMAND(restore)
