/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * redoubt job start, show and forget. What a job prints may name users' files, so it is kept in
 * /run, where only its owner can read it.
 */
#include "admin/cli/output.h"
#include "admin/fileserver/attach/run_state.h"
#include "common/child.h"
#include "common/files.h"
#include "common/own_program.h"
#include "common/units.h"
#include "volume/describe.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#define STATE_KIND "job"
#define ERRORS_SHOWN 4096

static int open_fact(const struct run_state *state, const char *name, int flags)
{
    AUTO_FREE char *path = state_path(state, name);
    return open(path, flags | O_CLOEXEC | O_NOFOLLOW, 0600);
}

static json_t *json_fact(const struct run_state *state, const char *name)
{
    AUTO_FREE char *text = state_get(state, name);
    return json_loads(text, 0, NULL) ?: json_null();
}

/* Its supervisor holds a lock, so one that was killed does not seem to run for ever. */
static bool is_running(const struct run_state *state)
{
    const int alive = open_fact(state, "alive", O_RDONLY);
    const bool held = alive >= 0 && flock(alive, LOCK_SH | LOCK_NB) != 0;
    if (alive >= 0)
        close(alive);
    return held;
}

static json_t *describe_job(const struct run_state *state)
{
    char errors[ERRORS_SHOWN];
    const bool running = is_running(state);
    json_t *job = json_fact(state, "job");
    const int fd = open_fact(state, "errors", O_RDONLY);
    file_tail(fd, errors, sizeof errors);
    if (fd >= 0)
        close(fd);
    json_object_update_new(job,
                           json_pack("{s:b, s:o, s:o, s:o, s:o}", "running", running, "progress",
                                     running ? json_fact(state, "progress") : json_null(), "ended",
                                     running ? json_null() : json_fact(state, "ended"), "result",
                                     running ? json_null() : json_fact(state, "output"), "errors",
                                     describe_text(errors)));
    return job;
}

static void print_job(const json_t *job)
{
    const json_t *progress = json_object_get(job, "progress");
    const json_t *ended = json_object_get(job, "ended");
    if (json_is_null(job))
        puts("There is no job of that name.");
    else if (member_flag(job, "running"))
        printf("It has been running since %s.\n", member_text(job, "started"));
    else if (json_is_object(ended))
        printf("It ended at %s with status %" PRIu64 ".\n", member_text(ended, "time"),
               member_number(ended, "status"));
    else
        puts("It was cut short; start it again.");
    if (member_number(progress, "total"))
        printf("%s (%" PRIu64 " of %" PRIu64 ")\n", member_text(progress, "what"),
               member_number(progress, "step"), member_number(progress, "total"));
    if (*member_text(job, "errors"))
        puts(member_text(job, "errors"));
}

static int put_json(const struct run_state *state, const char *name, json_t *value,
                    struct problem *problem)
{
    AUTO_FREE char *text = json_dumps(value, 0);
    json_decref(value);
    return state_put(state, name, text ? text : "", problem);
}

static void supervise(const struct run_state *state, const char *const *command)
{
    AUTO_FREE char *progress = text_format(PROGRESS_VARIABLE "=%s/progress", state->directory);
    const struct child_options options = {.input = CHILD_NULL,
                                          .output = open_fact(state, "output", O_WRONLY | O_CREAT),
                                          .errors = open_fact(state, "errors", O_WRONLY | O_CREAT),
                                          .environment = WORDS(progress)};
    struct words argv = {0};
    struct problem problem;
    int status = EXIT_FAILED;
    pid_t pid;
    words_add(&argv, "%s", own_program());
    words_add_all(&argv, command);
    if (child_start(argv.list, &options, &pid, &problem) == 0)
        status = child_wait(pid, CHILD_FOREVER);
    else
        dprintf(options.errors, "%s\n", problem.text);
    (void)put_json(
        state, "ended",
        json_pack("{s:i, s:s}", "status", status, "time", format_time(wall_clock_ms()).text),
        &problem);
    words_free(&argv);
}

static int launch(struct run_state *state, const char *const *command, struct problem *problem)
{
    json_t *words = json_array();
    for (const char *const *word = command; *word; word++)
        json_array_append_new(words, describe_text(*word));
    const int error = put_json(
        state, "job",
        json_pack("{s:o, s:s}", "command", words, "started", format_time(wall_clock_ms()).text),
        problem);
    if (error)
        return error;

    const int alive = open_fact(state, "alive", O_WRONLY | O_CREAT);
    const pid_t pid = alive >= 0 && flock(alive, LOCK_EX) == 0 ? fork() : -1;
    if (pid < 0)
        return problem_set(problem, -errno, "cannot start the job: %s", error_text(-errno));
    if (pid == 0) {
        state_unlock(state);
        if (daemon(true, false) == 0)
            supervise(state, command);
        _exit(0);
    }
    close(alive);
    (void)child_wait(pid, CHILD_FOREVER); /* by then the supervisor is on its own */
    return 0;
}

static int refuse_running(const struct invocation *invocation)
{
    return fail("the job %s is still running; wait for it, and see `redoubt job show`",
                invocation->operands[0]);
}

static int start(struct invocation *invocation, struct run_state *state)
{
    struct problem problem;
    if (is_running(state))
        return refuse_running(invocation);
    state_clear(state);
    if (launch(state, invocation->operands + 1, &problem) != 0)
        return fail("%s", problem.text);
    return print_result(invocation, describe_job(state), print_job);
}

static int show(struct invocation *invocation, struct run_state *state)
{
    return print_result(invocation, describe_job(state), print_job);
}

static int forget(struct invocation *invocation, struct run_state *state)
{
    if (is_running(state))
        return refuse_running(invocation);
    state_remove(state);
    return EXIT_DONE;
}

static int with_job(struct invocation *invocation, unsigned mode,
                    int (*act)(struct invocation *invocation, struct run_state *state))
{
    struct run_state state;
    struct problem problem;
    const int error = state_open(STATE_KIND, invocation->operands[0], mode, &state, &problem);
    const bool absent = error == -ENOENT && mode == STATE_EXISTING;
    const int status = error && !absent ? fail("%s", problem.text) : act(invocation, &state);
    state_close(&state);
    return status;
}

static int run_start(struct invocation *invocation)
{
    return with_job(invocation, 0, start);
}

static int run_show(struct invocation *invocation)
{
    return with_job(invocation, STATE_EXISTING, show);
}

static int run_forget(struct invocation *invocation)
{
    return with_job(invocation, STATE_EXISTING, forget);
}

static const struct command start_command = {
    .name = "job start",
    .operands = "NAME WORD...",
    .group = GROUP_OTHER,
    .summary = "Run a command of redoubt in the background, where it outlives the session",
    .details = "The WORDs follow --, and are the command without `redoubt`. Give it --json, and "
               "--yes if it would ask. One job of a NAME runs at a time, and replaces the last.",
    .example = "redoubt job start office -- restore /srv/office --yes --json",
    .takes = TAKES_JSON,
    .run = run_start,
};
COMMAND(start_command)

static const struct command show_command = {
    .name = "job show",
    .operands = "NAME",
    .group = GROUP_OTHER,
    .summary = "Show a job's progress, or how it ended",
    .example = "redoubt job show office",
    .takes = TAKES_JSON,
    .run = run_show,
};
COMMAND(show_command)

static const struct command forget_command = {
    .name = "job forget",
    .operands = "NAME",
    .group = GROUP_OTHER,
    .summary = "Drop what is kept of a job that has ended",
    .example = "redoubt job forget office",
    .run = run_forget,
};
COMMAND(forget_command)
