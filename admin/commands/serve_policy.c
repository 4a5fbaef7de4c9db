/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * redoubt serve --policy. The snapshotter reads what clients wrote, so it is a process of its own:
 * it holds no key, and its crash stops no client. A thread here starts it again if it ends.
 */
#include "admin/commands/cmd_serve.h"
#include "admin/commands/policy_report.h"
#include "common/own_program.h"
#include "common/units.h"
#include "common/writeback.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#define CHECK_MS 100
#define RESTART_PAUSE_MIN_MS 1000
#define RESTART_PAUSE_MAX_MS 60000
#define STOP_GRACE_MS 8000

struct supervisor {
    struct words argv;
    pthread_t thread;
    atomic_bool stopping;
};

const struct command_option serve_policy_options[] = {
    {"policy", OPTION_TEXT, "FILE|default",
     "take, judge and prune snapshots by this policy, or the built-in one"},
    {"check", OPTION_FLAG, NULL, "explain the policy, try its replica and hook, and stop"},
    {0},
};

static bool is_stopping(struct supervisor *supervisor)
{
    return atomic_load(&supervisor->stopping) || interrupted();
}

static void run_once(struct supervisor *supervisor)
{
    /* Readiness is the server's to report. */
    struct child_options options = {
        .input = CHILD_NULL, .environment = WORDS("NOTIFY_SOCKET="), .orphan_signal = SIGTERM};
    struct problem problem;
    int status = -ETIMEDOUT;
    pid_t pid;

    if (child_start(supervisor->argv.list, &options, &pid, &problem) != 0) {
        notice("cannot start the snapshotter: %s", problem.text);
        return;
    }
    writeback_expose_to_oom(pid);
    while (status == -ETIMEDOUT && !is_stopping(supervisor))
        status = child_wait(pid, CHECK_MS);
    if (status == -ETIMEDOUT)
        child_stop(pid, STOP_GRACE_MS);
    else if (!is_stopping(supervisor))
        notice("the snapshotter ended with status %d, and will be started again", status);
}

static void *supervise(void *context)
{
    struct supervisor *supervisor = context;
    uint64_t pause_ms = RESTART_PAUSE_MIN_MS;

    while (!is_stopping(supervisor)) {
        uint64_t started_ms = monotonic_ms();

        run_once(supervisor);
        if (monotonic_ms() - started_ms > RESTART_PAUSE_MAX_MS)
            pause_ms = RESTART_PAUSE_MIN_MS;
        for (uint64_t slept = 0; slept < pause_ms && !is_stopping(supervisor); slept += CHECK_MS)
            sleep_ms(CHECK_MS);
        pause_ms = pause_ms * 2 < RESTART_PAUSE_MAX_MS ? pause_ms * 2 : RESTART_PAUSE_MAX_MS;
    }
    return NULL;
}

int serve_policy_plan(struct invocation *invocation, struct serve_plan *plan)
{
    struct policy policy;

    plan->policy = NULL;
    return policy_from_option(invocation, &policy);
}

int serve_policy_start(struct invocation *invocation, struct serve_plan *plan)
{
    const char *path = option_text(invocation, "policy");

    if (!path)
        return EXIT_DONE;

    struct supervisor *supervisor = calloc(1, sizeof(*supervisor));

    if (!supervisor)
        return fail("out of memory");
    words_add_all(&supervisor->argv, WORDS(own_program(), "snapshotter", "--policy", path, "--"));
    words_add_all(&supervisor->argv, plan->volumes.list);
    if (pthread_create(&supervisor->thread, NULL, supervise, supervisor) != 0) {
        words_free(&supervisor->argv);
        free(supervisor);
        return fail("cannot start a thread for the snapshotter");
    }
    plan->policy = supervisor;
    return EXIT_DONE;
}

void serve_policy_stop(struct serve_plan *plan)
{
    struct supervisor *supervisor = plan->policy;

    if (!supervisor)
        return;
    atomic_store(&supervisor->stopping, true);
    pthread_join(supervisor->thread, NULL);
    words_free(&supervisor->argv);
    free(supervisor);
    plan->policy = NULL;
}
