/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt guard who, suspects and status */
#include "admin/cli/output.h"
#include "admin/commands/cmd_guard.h"
#include "admin/fileserver/guard/bans.h"
#include "admin/fileserver/guard/responder.h"
#include "admin/fileserver/guard/suspects.h"
#include "common/escape.h"
#include "common/units.h"

#include <errno.h>
#include <glib.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define NS_PER_MS 1000000
#define RECORD_LAG_MS 5000 /* Samba sets a file's time up to two seconds after a write */

static int open_record(const struct invocation *invocation, const char *directory,
                       struct change_record **record, struct problem *problem)
{
    struct guarded_share share = {.configuration = option_text(invocation, "smb-conf")};

    if (geteuid() != 0)
        return problem_set(problem, -EPERM,
                           "only root may read who changed files; run it with sudo");
    return guarded_share_find(&share, directory, problem)
               ?: record_open(&share, directory, false, record, problem);
}

/* The nearest one above it that a guard has marked, to be freed; else NULL. */
static char *guarded_folder_of(const char *path)
{
    char *folder = text_copy(path);

    while (getxattr(folder, RECORD_KEY_ATTRIBUTE, NULL, 0) < 0) {
        char *slash = strrchr(folder, '/');

        if (!slash) {
            text_free(&folder);
            break;
        }
        *slash = '\0';
    }
    return folder;
}

/* Of several that came as one, the last is that which left the name as it is now. */
static const char *deed_name(unsigned deeds, bool exists)
{
    const unsigned arrivals = deeds & (DEED_CREATED | DEED_MOVED_HERE);
    const unsigned departures = deeds & (DEED_DELETED | DEED_MOVED_AWAY);

    if (deeds & DEED_WROTE)
        return "written";
    if (arrivals && (exists || !departures))
        return deeds & DEED_MOVED_HERE ? "moved-here" : "created";
    return deeds & DEED_DELETED ? "deleted" : "moved-away";
}

static void add_change(json_t *changes, const struct recorded_change *change, bool exists)
{
    if (!change->time_ns)
        return;

    json_t *entry = actor_to_json(&change->actor);

    json_object_update_new(entry, json_pack("{s:s, s:s}", "time",
                                            format_time(change->time_ns / NS_PER_MS).text, "change",
                                            deed_name(change->deeds, exists)));
    json_array_append_new(changes, entry);
}

/* Where a folder on the path has gone, the record knows only who took that away. */
static char *first_missing(const char *path)
{
    char *missing = g_strdup(path);

    for (;;) {
        char *parent = g_path_get_dirname(missing);

        if (access(parent, F_OK) == 0) {
            g_free(parent);
            return missing;
        }
        g_free(missing);
        missing = parent;
    }
}

static json_t *describe_changes(const struct change_record *record, const char *asked)
{
    g_autofree char *path = first_missing(asked);
    const struct recorded_change wrote = record_of_contents(record, AT_FDCWD, path);
    const struct recorded_change named = record_of_name(record, AT_FDCWD, path);
    const bool wrote_last = wrote.time_ns > named.time_ns;
    struct stat status;
    const bool exists = lstat(path, &status) == 0;
    const bool missed = exists && S_ISREG(status.st_mode) && wrote.time_ns &&
                        wrote.time_ns < record_complete_since_ns(record) &&
                        status.st_mtime * 1000 > wrote.time_ns / NS_PER_MS + RECORD_LAG_MS;
    json_t *changes = json_array();

    add_change(changes, wrote_last ? &wrote : &named, exists);
    add_change(changes, wrote_last ? &named : &wrote, exists);
    return json_pack("{s:b, s:b, s:o, s:b, s:s}", "exists", exists, "of_folder",
                     strcmp(path, asked) != 0, "changes", changes, "changed_unseen", missed,
                     "complete_since",
                     format_time(record_complete_since_ns(record) / NS_PER_MS).text);
}

static void add_actor_cell(struct table *table, const json_t *entry)
{
    const struct actor actor = actor_from_json(entry);
    AUTO_FREE char *who = actor_describe(&actor);

    table_cell(table, "%s", who);
}

static void print_changes(const json_t *result)
{
    const json_t *changes = json_object_get(result, "changes");

    if (json_array_size(changes) == 0) {
        printf("%s. The guard has been watching since %s.\n",
               member_flag(result, "exists") ? "No change to it is on record"
                                             : "There is no such file, and none is on record",
               member_text(result, "complete_since"));
        return;
    }

    if (member_flag(result, "of_folder"))
        puts("A folder on that path is gone. This is what became of the folder:");

    struct table *table = table_new(WORDS("TIME", "CHANGE", "BY"));

    for (size_t i = 0; i < json_array_size(changes); i++) {
        table_cell(table, "%s", member_text(json_array_get(changes, i), "time"));
        table_cell(table, "%s", member_text(json_array_get(changes, i), "change"));
        add_actor_cell(table, json_array_get(changes, i));
    }
    table_print(table);
    if (member_flag(result, "changed_unseen"))
        puts("Its own time is later: someone changed it while the guard was not watching.");
}

/* As typed, or as `restore` shows it. */
static char *choose_spelling(const char *typed)
{
    AUTO_FREE char *unescaped = unescape_name(typed);

    return g_canonicalize_filename(access(typed, F_OK) == 0 ? typed : unescaped, NULL);
}

static int run_who(struct invocation *invocation)
{
    g_autofree char *path = choose_spelling(invocation->operands[0]);
    AUTO_FREE char *shown = escape_name(path);
    AUTO_FREE char *directory = guarded_folder_of(path);
    struct change_record *record = NULL;
    struct problem problem;

    if (!directory && geteuid() == 0)
        return fail("%s is in no share that the guard has watched. Give the path as it is on the "
                    "file server, such as /srv/office/plans/rota.xlsx",
                    shown);
    if (open_record(invocation, directory, &record, &problem))
        return fail("%s", problem.text);
    print_result(invocation, describe_changes(record, path), print_changes);
    record_close(record);
    return EXIT_DONE;
}

static void print_suspects(const json_t *report)
{
    const json_t *suspects = json_object_get(report, "suspects");

    printf("%" PRIu64 " files are damaged. For %" PRIu64 " of them, the record names nobody.\n",
           member_number(report, "damaged_files"), member_number(report, "unexplained"));
    if (json_array_size(suspects) == 0)
        return;

    struct table *table = table_new(WORDS(">DAMAGED", ">REMOVED", "BY"));

    for (size_t i = 0; i < json_array_size(suspects); i++) {
        table_cell(table, "%" PRIu64, member_number(json_array_get(suspects, i), "damaged"));
        table_cell(table, "%" PRIu64, member_number(json_array_get(suspects, i), "removed"));
        add_actor_cell(table, json_array_get(suspects, i));
    }
    table_print(table);
}

static int run_suspects(struct invocation *invocation)
{
    struct change_record *record = NULL;
    struct attachment attachment;
    struct problem problem;
    json_t *report = NULL;

    catch_interrupts();
    if (open_record(invocation, invocation->operands[0], &record, &problem))
        return fail("%s", problem.text);

    const int error = attachment_around(invocation->operands[0], &attachment, &problem)
                          ?: suspects_find(&attachment, record, &report, &problem);

    attachment_close(&attachment);
    record_close(record);
    return error ? fail("%s", problem.text) : print_result(invocation, report, print_suspects);
}

static void print_status(const json_t *status)
{
    const json_t *findings = json_object_get(status, "findings");

    puts(!member_flag(status, "running") ? "The guard is NOT running. Its bans still hold."
         : member_flag(status, "follows_alarms")
             ? "The guard is watching its decoys, and looks for the culprit at any alarm."
             : "The guard is watching only its decoys; its log says why.");
    for (size_t i = 0; i < json_array_size(findings); i++)
        printf("%s  %s\n", member_text(json_array_get(findings, i), "time"),
               member_text(json_array_get(findings, i), "message"));
    putchar('\n');
    print_bans(json_object_get(status, "bans"));
}

static int run_status(struct invocation *invocation)
{
    struct guarded_share share = {.configuration = option_text(invocation, "smb-conf")};
    struct problem problem;

    if (geteuid() != 0)
        return fail("only root can look at the guard; run it with sudo");
    if (guarded_share_find(&share, invocation->operands[0], &problem))
        return fail("%s", problem.text);

    json_t *status = responder_status(invocation->operands[0]);

    if (member_flag(status, "running") && guarded_share_fault(&share))
        notice("%s", guarded_share_fault(&share));
    json_object_set_new(status, "bans", bans_list(&share));
    return print_result(invocation, status, print_status);
}

static const struct command who_command = {
    .name = "guard who",
    .operands = "PATH",
    .group = GROUP_RANSOMWARE,
    .summary = "Say who last changed a file of the share, and when",
    .details = "Run it as root on the file server. It shows who last wrote the file, and who last "
               "created, moved or deleted one of that name. PATH need not exist any more.",
    .example = "redoubt guard who /srv/office/plans/rota.xlsx",
    .takes = TAKES_JSON,
    .options = {smb_conf_options},
    .run = run_who,
};
COMMAND(who_command)

static const struct command suspects_command = {
    .name = "guard suspects",
    .operands = "DIR",
    .group = GROUP_RANSOMWARE,
    .summary = "During an alarm, count the damaged files by who changed them",
    .details = "It bans nobody. Run it before `redoubt restore`, which leaves nothing to count.",
    .example = "redoubt guard suspects /srv/office",
    .takes = TAKES_JSON,
    .options = {smb_conf_options},
    .run = run_suspects,
};
COMMAND(suspects_command)

static const struct command status_command = {
    .name = "guard status",
    .operands = "DIR",
    .group = GROUP_RANSOMWARE,
    .summary = "Show whether the guard runs, whom it has named, and who is banned",
    .example = "redoubt guard status /srv/office",
    .takes = TAKES_JSON,
    .options = {smb_conf_options},
    .run = run_status,
};
COMMAND(status_command)
