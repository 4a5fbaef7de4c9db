/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt drill. It uses the commands that an admin would, in a directory that it makes itself. */
#include "admin/cli/output.h"
#include "admin/cli/remove_tree.h"
#include "admin/commands/drill_files.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "common/own_program.h"
#include "common/units.h"
#include "snapshotter/snapshot_list.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define VOLUME "drill.rdbt"
#define KEY "drill.key"
#define POLICY "drill.policy"
#define SERVER_LOG "server.log"
#define GOOD_TAR "good.tar"

#define FILES_DEFAULT 200
#define FILES_MIN 20
#define FILES_MAX 10000
#define EVERY_DEFAULT_MS 5000
#define EVERY_MAX_MS 3600000
#define PATIENCE_MS 120000 /* beyond two periods of the schedule */
#define POLL_MS 50
#define STOP_GRACE_MS 20000

struct drill {
    const struct invocation *invocation;
    struct office office;
    uint64_t every_ms;
    pid_t server;
    struct control *control;
    struct problem problem;

    json_t *alarm;
    struct office_tally attacked, restored;
    int put_back;
    uint64_t set_aside; /* by a rollback, had there been one */
    uint64_t detect_ms, recover_ms;
};

static void narrate(const struct drill *drill, const char *text, const char *detail)
{
    if (drill->invocation->json)
        return;
    printf("%s%s\n", text, detail);
    fflush(stdout);
}

/* To find damage is no failure here. */
static int run_redoubt(struct drill *drill, const char *const *arguments, char **output)
{
    struct words argv = {0};

    words_add_all(&argv, WORDS(own_program()));
    words_add_all(&argv, arguments);
    words_add_all(&argv, WORDS("--key-file", KEY));

    int status = child_run(argv.list, &(struct child_job){.output = output}, &drill->problem);

    words_free(&argv);
    return status == EXIT_DAMAGE ? 0 : status > 0 ? -EIO : status;
}

static int write_settings(struct drill *drill)
{
    int key = open(KEY, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int policy = open(POLICY, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool written =
        dprintf(key, "%08x%08x\n", arc4random(), arc4random()) > 0 &&
        dprintf(policy,
                "[schedule drill]\nevery = %.3fs\nkeep = 1h\n[validation]\nevery = never\n"
                "[notify]\nsyslog = no\n",
                (double)drill->every_ms / 1000) > 0;
    int error = written ? 0 : -errno;

    close(key);
    close(policy);
    return error ? problem_set(&drill->problem, error, "cannot write the drill's files: %s",
                               error_text(error))
                 : 0;
}

static int wait_for(struct drill *drill, int (*condition)(void *drill), const char *what)
{
    AUTO_FREE char *ended = text_format("the server ended before %s", what);
    AUTO_FREE char *late = text_format("gave up waiting for %s", what);
    const struct child_goal goal = {.reached = condition,
                                    .context = drill,
                                    .poll_ms = POLL_MS,
                                    .limit_ms = 2 * drill->every_ms + PATIENCE_MS,
                                    .interrupted = interrupted,
                                    .ended = ended,
                                    .late = late};

    return child_await(&drill->server, &goal, &drill->problem);
}

static int is_saved(void *context)
{
    struct drill *drill = context;
    struct snapshot_list history = {0};
    json_t *status = NULL;

    if (!control_is_served(VOLUME))
        return 0;

    int error = control_call(drill->control, "status", NULL, &status, &drill->problem);

    if (!error)
        error = snapshot_list_load(drill->control, 1, &history, &drill->problem);

    bool saved = history.count == 1 && history.entries[0].verdict != VERDICT_NONE &&
                 member_number(json_object_get(status, "head"), "changed_bytes") == 0;

    snapshot_list_free(&history);
    json_decref(status);
    return error ? error : saved;
}

static int is_alarmed(void *context)
{
    struct drill *drill = context;
    json_t *reply = NULL;
    int error = control_call(drill->control, "alarm.status", NULL, &reply, &drill->problem);

    json_decref(drill->alarm);
    drill->alarm = json_incref(json_object_get(reply, "alarm"));
    json_decref(reply);
    return error ? error : member_flag(drill->alarm, "active");
}

static int start_server(struct drill *drill)
{
    const struct child_server server = {.log = SERVER_LOG, .logs_output = true};
    int error = child_start_server(WORDS(own_program(), "serve", VOLUME, "--key-file", KEY,
                                         "--unix", drill->office.socket, "--policy", POLICY),
                                   &server, &drill->server, &drill->problem);

    drill->control = control_new(VOLUME, &(struct control_options){.served_only = true});
    if (!error && !drill->control)
        return problem_set(&drill->problem, -ENOMEM, "out of memory");
    return error ? error : wait_for(drill, is_saved, "the first snapshot");
}

static int set_up(struct drill *drill)
{
    char size[24];
    int error = write_settings(drill);

    snprintf(size, sizeof(size), "%" PRIu64, office_volume_size(&drill->office));
    narrate(drill, "Serving a scratch volume, with a snapshot every ",
            format_duration(drill->every_ms).text);
    if (!error)
        error = run_redoubt(
            drill,
            WORDS("create", VOLUME, "--size", size, "--kdf-memory", "8M", "--kdf-time", "0.01s"),
            NULL);
    if (!error)
        error = start_server(drill);
    if (!error)
        error = office_move_in(&drill->office, &drill->problem);
    if (error)
        return error;
    narrate(drill, "Wrote an ext4 full of files; waiting for its snapshot", "");
    error = wait_for(drill, is_saved, "a snapshot of the files");
    if (!error && (error = is_alarmed(drill)) > 0)
        return problem_set(&drill->problem, -EIO, "the alarm went off before the attack");
    return error;
}

static int attack(struct drill *drill)
{
    narrate(drill,
            "Scrambling a quarter of the files while others are saved; waiting for the alarm", "");

    uint64_t started_ms = monotonic_ms();
    int error = office_suffer_attack(&drill->office, &drill->problem);

    if (!error)
        error = wait_for(drill, is_alarmed, "the alarm");
    if (error)
        return error;
    drill->detect_ms = monotonic_ms() - started_ms;
    narrate(drill, "Alarm: ", member_text(drill->alarm, "reason"));
    error = wait_for(drill, is_saved, "a snapshot of the whole attack");
    return error ? error : office_compare(&drill->office, &drill->attacked, &drill->problem);
}

/* Without --yes, it only proposes. */
static int weigh_rollback(struct drill *drill)
{
    AUTO_FREE char *output = NULL;
    int error = run_redoubt(drill, WORDS("recover", VOLUME, "--json"), &output);

    if (error)
        return error;

    json_t *proposal = json_loads(output, 0, NULL);
    const json_t *damage = json_object_get(proposal, "damage");

    drill->set_aside = member_number(damage, "good_changes");
    if (!json_is_object(damage))
        error = problem_set(&drill->problem, -EIO, "`redoubt recover` could not read the files");
    json_decref(proposal);
    return error;
}

static int restore(struct drill *drill)
{
    uint64_t started_ms = monotonic_ms();
    int error = run_redoubt(drill, WORDS("files", "damaged", VOLUME, "--tar", GOOD_TAR), NULL);

    drill->put_back = error ? error : office_put_back(&drill->office, GOOD_TAR, &drill->problem);
    if (drill->put_back < 0)
        return drill->put_back;
    drill->recover_ms = monotonic_ms() - started_ms;
    narrate(drill, "Put back what `redoubt files damaged` names; comparing every file", "");
    return office_compare(&drill->office, &drill->restored, &drill->problem);
}

static void print_outcome(const json_t *result)
{
    printf("\nFiles scrambled: %" PRIu64 " of %" PRIu64 "\nTime to detect:  %.1f s\n"
           "Time to recover: %.2f s\nFiles put back:  %" PRIu64 "\n",
           member_number(result, "files_scrambled"), member_number(result, "files"),
           (double)member_number(result, "time_to_detect_ms") / 1000,
           (double)member_number(result, "time_to_recover_ms") / 1000,
           member_number(result, "files_put_back"));
    printf("Good changes:    %" PRIu64 " of %" PRIu64 " kept; a rollback would have set aside "
           "%" PRIu64 "\nFiles lost:      %" PRIu64 "\n",
           member_number(result, "good_changes_kept"), member_number(result, "good_changes"),
           member_number(result, "rollback_would_set_aside"), member_number(result, "files_lost"));
}

static json_t *describe_outcome(const struct drill *drill)
{
    return json_pack(
        "{s:i, s:i, s:i, s:i, s:i, s:i, s:I, s:I, s:I, s:s}", "files", drill->office.files,
        "files_scrambled", drill->attacked.damaged, "files_put_back", drill->put_back, "files_lost",
        drill->restored.damaged, "good_changes", drill->restored.good_changes, "good_changes_kept",
        drill->restored.good_changes_kept, "rollback_would_set_aside", (json_int_t)drill->set_aside,
        "time_to_detect_ms", (json_int_t)drill->detect_ms, "time_to_recover_ms",
        (json_int_t)drill->recover_ms, "reason", member_text(drill->alarm, "reason"));
}

static int play(struct drill *drill)
{
    if (set_up(drill) != 0 || attack(drill) != 0 || weigh_rollback(drill) != 0 ||
        restore(drill) != 0)
        return fail("the drill failed: %s. With --keep-scratch, its " SERVER_LOG " stays",
                    drill->problem.text);
    print_result(drill->invocation, describe_outcome(drill), print_outcome);
    return drill->restored.damaged ? EXIT_DAMAGE : EXIT_DONE;
}

static int play_in_new_directory(struct drill *drill)
{
    const char *parent = option_text(drill->invocation, "directory");
    char pattern[PATH_MAX];
    char directory[PATH_MAX];

    if (!parent)
        parent = getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp";
    snprintf(pattern, sizeof(pattern), "%s/redoubt-drill.XXXXXX", parent);
    if (!mkdtemp(pattern) || !realpath(pattern, directory) || chdir(directory) != 0)
        return fail("cannot make a directory in %s: %s; name another with --directory", parent,
                    error_text(-errno));

    int status = play(drill);

    control_close(drill->control, NULL);
    if (drill->server)
        child_stop(drill->server, STOP_GRACE_MS);
    if (option_given(drill->invocation, "keep-scratch"))
        notice("the drill's files are in %s", directory);
    else
        remove_tree(directory);
    return status;
}

static int run_drill(struct invocation *invocation)
{
    uint64_t files = option_value(invocation, "files", FILES_DEFAULT);
    struct drill drill = {.invocation = invocation,
                          .office = {.socket = "nbd.sock", .files = files},
                          .every_ms = option_value(invocation, "every", EVERY_DEFAULT_MS)};

    if (files < FILES_MIN || files > FILES_MAX)
        return fail_usage(invocation, "--files takes a number from %d to %d", FILES_MIN, FILES_MAX);
    if (drill.every_ms < 1000 || drill.every_ms > EVERY_MAX_MS)
        return fail_usage(invocation, "--every takes a time from 1s to 1h");
    catch_interrupts();

    int status = play_in_new_directory(&drill);

    json_decref(drill.alarm);
    return status;
}

static const struct command_option drill_options[] = {
    {"files", OPTION_NUMBER, "N", "how many files to make (default: 200)"},
    {"every", OPTION_DURATION, "TIME",
     "how often to snapshot (default: 5s, as the default policy)"},
    {"directory", OPTION_TEXT, "DIR", "where to make the scratch directory (default: $TMPDIR)"},
    {"keep-scratch", OPTION_FLAG, NULL, "leave the scratch directory, to look around in"},
    {0},
};

static const struct command drill_command = {
    .name = "drill",
    .operands = "",
    .group = GROUP_RANSOMWARE,
    .summary = "Rehearse an attack and a recovery on a scratch volume",
    .details =
        "It fills a volume of its own with files, and scrambles a quarter of them while others "
        "are saved and added. It waits for the alarm, puts back only the damaged files, and "
        "compares every file. It touches nothing else, needs no privilege, and takes about 15 "
        "seconds.",
    .example = "redoubt drill",
    .takes = TAKES_JSON,
    .options = {drill_options},
    .run = run_drill,
};
COMMAND(drill_command)
