/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt recover */
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "admin/commands/damage_report.h"
#include "admin/commands/local_volumes.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "common/units.h"
#include "snapshotter/verdicts.h"

#include <errno.h>
#include <inttypes.h>

/* Rows on either side of the proposal, and at the end, when the timeline is shortened. */
#define ROWS_AROUND 6

struct recovery {
    struct invocation *invocation;
    struct browsing browsing;
    struct damage_report damage; /* since the target */
    bool by_files;               /* that is known */
    json_t *alarm;               /* alarm.status's reply */
    const struct listed_snapshot *target;
    bool replica;
    char *unit; /* that attaches it here, if that is to be stopped meanwhile */
};

static int survey(struct recovery *recovery)
{
    struct verdicts verdicts = {.control = session_control(recovery->invocation),
                                .whole_history = option_given(recovery->invocation, "all"),
                                .trail.progress = progress_step};
    struct problem unjudged;
    int error = verdicts_judge_new(&verdicts, &unjudged);

    if (!error)
        error = verdicts_look_back(&verdicts, &unjudged);
    verdicts_end(&verdicts);
    if (error == -EINTR)
        return fail("interrupted; nothing was rolled back");
    /* Recovery matters most when something is wrong, so it goes on without those verdicts. */
    if (browsing_begin(&recovery->browsing, recovery->invocation) != EXIT_DONE)
        return EXIT_FAILED;
    if (error)
        notice("some snapshots could not be judged: %s", unjudged.text);

    json_t *volume = NULL;
    int status = session_call(recovery->invocation, "status", NULL, &volume);

    recovery->replica = member_flag(volume, "replica");
    if (!status && option_given(recovery->invocation, "reattach"))
        recovery->unit = local_attach_unit(member_text(volume, "id"));
    json_decref(volume);
    return status ? status
                  : session_call(recovery->invocation, "alarm.status", NULL, &recovery->alarm);
}

static int choose_target(struct recovery *recovery)
{
    const struct snapshot_list *history = &recovery->browsing.history;
    const char *wanted = option_text(recovery->invocation, "to");

    if (wanted)
        return browsing_find(&recovery->browsing, wanted, &recovery->target);
    recovery->target = snapshot_list_find(history, history->last_clean);
    return EXIT_DONE;
}

static int count_damage(struct recovery *recovery)
{
    struct problem problem;

    if (!recovery->target || !recovery->target->in_line)
        return EXIT_DONE;

    int error =
        damage_summarise(&recovery->browsing, recovery->target, &recovery->damage, &problem);

    if (error == -EINTR)
        return fail("interrupted; nothing was rolled back");
    if (error)
        notice("this goes by blocks, not files: %s", problem.text);
    recovery->by_files = !error;
    return EXIT_DONE;
}

static bool is_shown(const struct recovery *recovery, size_t row)
{
    size_t target =
        recovery->target ? (size_t)(recovery->target - recovery->browsing.history.entries) : 0;

    return option_given(recovery->invocation, "all") ||
           row + ROWS_AROUND >= recovery->browsing.history.count ||
           (row + ROWS_AROUND >= target && row <= target + ROWS_AROUND);
}

static bool is_acknowledged(const struct recovery *recovery, const struct listed_snapshot *entry)
{
    return entry->generation <
           member_number(json_object_get(recovery->alarm, "memory"), "accepted_below");
}

/* Undoing the rollback that ended an alarm brings the damage back, and so the alarm too. */
static bool raises_alarm(const struct recovery *recovery)
{
    const struct listed_snapshot *target = recovery->target;

    return target && !target->in_line && target->verdict == VERDICT_SUSPECT &&
           !member_flag(json_object_get(recovery->alarm, "alarm"), "active");
}

/* Some people silence an alarm first and recover afterwards. */
static void print_acknowledged(const struct recovery *recovery)
{
    const json_t *memory = json_object_get(recovery->alarm, "memory");
    const uint64_t suspect_from = member_number(memory, "suspect_from");
    const struct listed_snapshot *before =
        snapshot_list_before(&recovery->browsing.history, suspect_from);

    if (!member_flag(json_object_get(recovery->alarm, "alarm"), "active") && before &&
        before->generation < suspect_from && before < recovery->target)
        printf("The last alarm was acknowledged, which says that all was well. If it was not, the\n"
               "snapshot before that alarm is %s: name it with --to.\n",
               before->name);
}

/* Restoring loses nothing, so it is offered before a rollback. */
static void print_choices(const struct recovery *recovery)
{
    const struct damage_report *damage = &recovery->damage;

    if (damage->damaged) {
        printf("\nFiles that were damaged or lost since then: %" PRIu64 "\n", damage->damaged);
        damage_print_folders(damage);
    } else if (recovery->by_files) {
        puts("\nNo file shows damage since then.");
    }
    if (!recovery->replica && (damage->damaged || !recovery->by_files))
        printf("To put back only the damaged files, and keep all other work, run this on the file "
               "server:\n"
               "    redoubt restore MOUNTPOINT --since %s\n",
               recovery->target->name);
    if (recovery->by_files && !recovery->replica)
        printf("A rollback would also set aside %" PRIu64
               " good change%s, and whatever is newer than the last "
               "snapshot.\n",
               damage->good_changes, damage->good_changes == 1 ? "" : "s");
}

/* Says what the proposal rests on, since "clean" promises less than it seems to. */
static void print_proposal(const struct recovery *recovery)
{
    const struct snapshot_list *history = &recovery->browsing.history;
    const struct listed_snapshot *target = recovery->target;
    bool chosen = option_given(recovery->invocation, "to");
    bool suspect_later = false, clean_after_suspect = false;

    for (const struct listed_snapshot *entry = target + 1;
         entry < history->entries + history->count; entry++) {
        clean_after_suspect |= suspect_later && entry->verdict == VERDICT_CLEAN;
        suspect_later |= entry->verdict == VERDICT_SUSPECT;
    }
    printf("\n%s %s, taken at %s.\n",
           chosen ? "You chose"
           : target->verdict == VERDICT_CLEAN || is_acknowledged(recovery, target)
               ? "The last clean snapshot is"
               : "The best guess, which is not known to be clean, is",
           target->name, format_time(target->wall_ms).text);
    if (raises_alarm(recovery))
        puts("It is from the time of an alarm, so going back to it raises the alarm again.");
    if (chosen)
        return;
    print_acknowledged(recovery);
    if (clean_after_suspect && !recovery->by_files)
        puts("A verdict is on what changed, so later ones that say clean still hold the damage.");
    if (!suspect_later)
        puts("No attack was detected after it. If files are damaged, go by TIME and CHANGED, look\n"
             "into earlier snapshots, and choose one yourself.");
}

static void print_timeline(const struct recovery *recovery)
{
    const json_t *alarm = json_object_get(recovery->alarm, "alarm");
    struct table *table =
        table_new(WORDS("", "TIME", ">CHANGED", "VERDICT", "VALIDATION", "SNAPSHOT"));
    uint64_t marked = recovery->target ? recovery->target->generation : 0;
    size_t hidden = 0;

    if (member_flag(alarm, "active"))
        printf("ALARM since %s: %s\n\n", member_text(alarm, "time"), member_text(alarm, "reason"));
    for (size_t i = 0; i < recovery->browsing.history.count; i++) {
        const struct listed_snapshot *entry = &recovery->browsing.history.entries[i];

        if (!is_shown(recovery, i)) {
            hidden++;
            continue;
        }
        table_cell(table, "%s", entry->generation == marked ? "=>" : "");
        table_cell(table, "%s", format_time(entry->wall_ms).text);
        table_cell(table, "%s", format_size(entry->changed_bytes).text);
        table_cell(table, "%s", entry->verdict ? verdict_name(entry->verdict) : "-");
        table_cell(table, "%s", entry->validation ? validation_name(entry->validation) : "-");
        table_cell(table, "%s", entry->name);
    }
    table_print(table);
    if (hidden)
        printf("--all shows %zu more.\n", hidden);
    if (recovery->target) {
        print_proposal(recovery);
        print_choices(recovery);
    }
    if (recovery->target && recovery->replica)
        puts("This is a replica: `redoubt promote` makes it a primary that starts from there.");
    fflush(stdout);
}

static json_t *describe_recovery(const struct recovery *recovery, const char *undo)
{
    json_t *timeline = json_array();

    for (size_t i = 0; i < recovery->browsing.history.count; i++) {
        const struct listed_snapshot *entry = &recovery->browsing.history.entries[i];

        json_array_append_new(timeline,
                              json_pack("{s:s, s:s, s:I, s:s?, s:s?}", "name", entry->name, "time",
                                        format_time(entry->wall_ms).text, "changed_bytes",
                                        (json_int_t)entry->changed_bytes, "verdict",
                                        verdict_name(entry->verdict), "validation",
                                        validation_name(entry->validation)));
    }
    return json_pack("{s:o?, s:o, s:O, s:s?, s:b, s:s?, s:b}", "damage",
                     recovery->by_files ? damage_describe(&recovery->damage) : NULL, "timeline",
                     timeline, "alarm", json_object_get(recovery->alarm, "alarm"), "proposed",
                     recovery->target ? recovery->target->name : NULL, "rolled_back", undo != NULL,
                     "undo", undo, "raises_alarm", raises_alarm(recovery));
}

static void report(const struct recovery *recovery, const char *undo)
{
    if (recovery->invocation->json) {
        json_t *result = describe_recovery(recovery, undo);

        print_json(result);
        json_decref(result);
    } else if (undo) {
        printf("Rolled back to %s. Later work is in the locked snapshot %s.\n"
               "Clean or disconnect the infected machine%s.\n",
               recovery->target->name, undo,
               recovery->unit ? "" : ", then attach and share the volume again");
    }
}

static int raise_again(const struct recovery *recovery)
{
    const struct listed_snapshot *first = recovery->target, *before;

    while ((before = snapshot_list_find(&recovery->browsing.history, first->parent)) &&
           before < first && before->verdict == VERDICT_SUSPECT)
        first = before;
    return session_call(recovery->invocation, "alarm.raise",
                        json_pack("{s:s, s:s, s:b}", "reason",
                                  "a rollback was undone, so the damage is back", "first_suspect",
                                  first->name, "again", true),
                        NULL);
}

static int roll_back(struct recovery *recovery)
{
    struct invocation *invocation = recovery->invocation;
    json_t *reply = NULL;
    int status = session_call(invocation, "rollback",
                              json_pack("{s:s, s:b}", "name", recovery->target->name, "force",
                                        option_given(invocation, "force")),
                              &reply);

    if (status != EXIT_DONE)
        return status;

    const char *undo = member_text(reply, "undo");
    const uint64_t lock_ms = member_number(json_object_get(recovery->alarm, "memory"), "lock_ms");
    const int locking = session_call(invocation, "snapshot.lock",
                                     json_pack("{s:s, s:I, s:b}", "name", undo, "lock_ms",
                                               (json_int_t)lock_ms, "at_least", true),
                                     NULL);

    report(recovery, undo);
    json_decref(reply);
    status = raises_alarm(recovery) ? raise_again(recovery)
                                    : session_call(invocation, "alarm.acknowledge", NULL, NULL);
    return status ? status : locking;
}

static int tell_unit(const char *verb, const char *unit, const char *step)
{
    struct problem problem;

    progress_step(step, 0, 0);
    return child_run(WORDS("systemctl", verb, unit), NULL, &problem)
               ? fail("cannot %s %s: %s", verb, unit, problem.text)
               : EXIT_DONE;
}

/* The share comes back even if the rollback fails. */
static int roll_back_detached(struct recovery *recovery)
{
    int status = tell_unit("stop", recovery->unit, "Closing the share");

    if (status == EXIT_DONE)
        status = roll_back(recovery);

    const int starting = tell_unit("start", recovery->unit, "Opening the share again");

    progress_clear();
    return status ? status : starting;
}

static int decide(struct recovery *recovery)
{
    struct invocation *invocation = recovery->invocation;
    bool yes = option_given(invocation, "yes");

    if (recovery->browsing.history.count == 0)
        return fail("%s has no snapshot to recover to; `redoubt serve --policy` takes them",
                    invocation->operands[0]);
    if (!invocation->json)
        print_timeline(recovery);
    if (option_given(invocation, "dry-run") || (invocation->json && !yes)) {
        report(recovery, NULL);
        return EXIT_DONE;
    }
    if (recovery->replica)
        return fail("a replica is not rolled back, but promoted; see `redoubt promote --help`");
    if (!recovery->target)
        return fail("no snapshot of this volume's present history is known to be clean. Attach "
                    "some to look at them, and name one with --to");
    if (!yes && !is_confirmed("Roll back to it? What the volume holds now is kept as a snapshot."))
        return fail("nothing was rolled back; answer y, or give --yes");
    return recovery->unit ? roll_back_detached(recovery) : roll_back(recovery);
}

static int run_recover(struct invocation *invocation)
{
    struct recovery recovery = {.invocation = invocation};
    int status = survey(&recovery);

    if (status == EXIT_DONE)
        status = choose_target(&recovery);
    if (status == EXIT_DONE)
        status = count_damage(&recovery);
    if (status == EXIT_DONE)
        status = decide(&recovery);
    damage_clear(&recovery.damage);
    browsing_end(&recovery.browsing);
    json_decref(recovery.alarm);
    text_free(&recovery.unit);
    return status;
}

static const struct command_option recover_options[] = {
    {"yes", OPTION_FLAG, NULL, "roll back without asking"},
    {"dry-run", OPTION_FLAG, NULL, "show the timeline and the proposal, and stop"},
    {"to", OPTION_TEXT, "NAME", "roll back to this snapshot instead"},
    {"all", OPTION_FLAG, NULL, "judge and show every snapshot, not only the latest"},
    {"reattach", OPTION_FLAG, NULL, "stop this machine's unit redoubt-attach@NAME meanwhile"},
    {"force", OPTION_FLAG, NULL, "go ahead with a client attached, whose requests then fail"},
    {0},
};

static const struct command recover_command = {
    .name = "recover",
    .operands = "VOL",
    .group = GROUP_RANSOMWARE,
    .summary = "Find the last clean snapshot, and offer to restore files or roll back",
    .details =
        "It judges recent snapshots that have no verdict, shows a timeline and the damage, and "
        "asks before it rolls back. That also ends the alarm. Later work stays in a locked "
        "snapshot. "
        "Detach the file server first. On a replica it only names the snapshot to promote. "
        "With --json it never asks, and acts only on --yes.",
    .example = "redoubt recover office.rdbt\nredoubt recover office.rdbt --to monday --yes",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {recover_options},
    .run = run_recover,
};
COMMAND(recover_command)
