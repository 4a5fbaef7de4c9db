/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two threads, each with a connection of its own. One keeps the schedule and tells of alarms; the
 * other judges, which can take seconds and must never hold up a snapshot.
 */
#include "snapshotter/loop.h"

#include "common/bytes.h"
#include "common/members.h"
#include "common/units.h"
#include "snapshotter/announce.h"
#include "snapshotter/jobs.h"
#include "snapshotter/metrics.h"
#include "snapshotter/retention.h"
#include "snapshotter/verdicts.h"
#include "volume/backing.h"
#include "volume/location.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define POLL_MS 500
#define CEPH_POLL_MS 5000  /* looking for a server takes a new connection to the cluster */
#define ROUND_MS_MAX 10000 /* other people's snapshots get a verdict even under a slow schedule */
#define RETELL_MS (3600 * 1000)

/* A task that keeps failing is told of once an hour. */
struct trouble {
    const char *task;
    int error;
    uint64_t told_ms;
};

struct watcher {
    const struct policy *policy;
    char *path;
    char *name;
    char *metrics_file;
    int claim;
    struct events *events;

    atomic_bool stopping;
    sem_t stop, judge_work;
    pthread_t keeping_thread, judging_thread;
    int threads;

    struct judge judge;
    struct trouble judging;

    struct control *control;
    struct keeper keeper;
    struct jobs jobs;
    struct history history;
    struct trouble keeping, metrics;
    bool configured, replica, waiting;
    uint64_t next_round_ms, next_metrics_ms;
};

static bool is_stopping(void *context)
{
    return atomic_load(&((struct watcher *)context)->stopping);
}

/* The server or its key is away, which status shows, and which is no fault of the policy. */
static bool is_absence(int error)
{
    return error == -ENOTCONN || error == -ECONNRESET || error == -ENOKEY || error == -EINTR;
}

static void report(struct watcher *watcher, struct trouble *trouble, int error,
                   const struct problem *problem)
{
    uint64_t now = monotonic_ms();

    if (!error || is_absence(error) || is_stopping(watcher) ||
        (error == trouble->error && now < trouble->told_ms + RETELL_MS))
        return;
    trouble->error = error;
    trouble->told_ms = now;
    events_tell(watcher->events, "job-failed", json_pack("{s:s}", "job", trouble->task),
                "%s failed, and will be tried again: %s", trouble->task, problem->text);
}

static void *judge_snapshots(void *context)
{
    struct watcher *watcher = context;
    struct problem problem;

    while (!is_stopping(watcher)) {
        if (sem_wait(&watcher->judge_work) != 0)
            continue;
        while (sem_trywait(&watcher->judge_work) == 0)
            continue;

        int error = is_stopping(watcher) ? 0 : judge_new_snapshots(&watcher->judge, &problem);

        if (!error && !is_stopping(watcher))
            error = judge_look_back(&watcher->judge, &problem);
        report(watcher, &watcher->judging, error, &problem);
    }
    return NULL;
}

/* The server answers an alarm and enforces the quota by itself, so it needs these. */
static int configure(struct watcher *watcher, struct problem *problem)
{
    const struct policy *policy = watcher->policy;

    return control_call(watcher->control, "watch.remember",
                        json_pack("{s:I, s:i, s:I}", "lock_ms", (json_int_t)policy->alarm_lock_ms,
                                  "read_only", policy->alarm_read_only, "fileserver_quota",
                                  (json_int_t)policy->fileserver_quota),
                        NULL, problem);
}

static int announce_news(struct watcher *watcher, const json_t *reply, struct problem *problem)
{
    if (!announcement_is_due(reply))
        return 0;

    int error = announce(watcher->control, watcher->events, &watcher->history, reply, problem);

    sem_post(&watcher->judge_work);
    return error;
}

/* A replica takes no snapshots, and prunes by rules of its own. */
static int keep_schedule(struct watcher *watcher, const json_t *status, bool alarm,
                         struct problem *problem)
{
    int error = history_load(watcher->control, 0, &watcher->history, problem);

    watcher->replica = member_flag(status, "replica");
    if (error || watcher->replica)
        return error;
    if (!member_flag(status, "key_loaded"))
        return problem_set(problem, -ENOKEY, "the key is not loaded");
    if (!watcher->configured && (error = configure(watcher, problem)) != 0)
        return error;
    watcher->configured = true;

    /* Pruning is what frees a full volume, so it goes on when no snapshot can be taken. */
    error = keeper_take(&watcher->keeper, &watcher->history, status, problem);
    report(watcher, &watcher->keeping, error, problem);
    sem_post(&watcher->judge_work);
    return keeper_tend(&watcher->keeper, &watcher->history, !alarm, problem);
}

static int run_round(struct watcher *watcher, uint64_t clock_ms, bool alarm,
                     struct problem *problem)
{
    json_t *status = NULL;
    int error = control_call(watcher->control, "status", NULL, &status, problem);

    watcher->next_round_ms =
        min_u64(schedule_next_ms(watcher->policy, clock_ms), clock_ms + ROUND_MS_MAX);
    if (!error)
        error = keep_schedule(watcher, status, alarm, problem);
    json_decref(status);
    return error;
}

static void write_metrics(struct watcher *watcher)
{
    struct problem problem;

    if (!watcher->metrics_file || monotonic_ms() < watcher->next_metrics_ms)
        return;
    watcher->next_metrics_ms =
        monotonic_ms() + min_u64(watcher->policy->tiers[0].every_ms, ROUND_MS_MAX);
    report(watcher, &watcher->metrics,
           vitals_write_metrics(watcher->control, watcher->metrics_file, &problem), &problem);
}

static int attend(struct watcher *watcher, const json_t *reply, uint64_t *pause_ms,
                  struct problem *problem)
{
    uint64_t clock_ms = member_number(json_object_get(reply, "memory"), "clock_ms");
    bool alarm = member_flag(json_object_get(reply, "alarm"), "active");
    int error = 0;

    if (clock_ms >= watcher->next_round_ms)
        error = run_round(watcher, clock_ms, alarm, problem);
    *pause_ms = min_u64(POLL_MS, watcher->next_round_ms - clock_ms);
    if (watcher->configured) {
        report(watcher, &watcher->keeping, error, problem);
        error = announce_news(watcher, reply, problem);
    }
    if (watcher->configured || watcher->replica)
        jobs_tend(&watcher->jobs, &watcher->history, reply, watcher->replica);
    write_metrics(watcher);
    return error;
}

static void pause_for(struct watcher *watcher, uint64_t pause_ms)
{
    uint64_t until = monotonic_ms() + pause_ms;
    struct timespec deadline = {(time_t)(until / 1000), (long)(until % 1000) * 1000000};

    sem_clockwait(&watcher->stop, CLOCK_MONOTONIC, &deadline);
}

static void *keep_watch(void *context)
{
    struct watcher *watcher = context;
    struct problem problem;

    while (!is_stopping(watcher)) {
        uint64_t pause_ms = POLL_MS;
        json_t *reply = NULL;
        int error = control_call(watcher->control, "alarm.status", NULL, &reply, &problem);

        if (error)
            watcher->next_round_ms = 0;
        else
            error = attend(watcher, reply, &pause_ms, &problem);
        json_decref(reply);
        report(watcher, &watcher->keeping, error, &problem);
        if (is_absence(error) && !is_stopping(watcher)) {
            if (!watcher->waiting)
                events_log(watcher->events, "the snapshotter waits: %s", problem.text);
            watcher->waiting = true;
            watcher->configured = false;
            pause_ms = backing_image(watcher->path) ? CEPH_POLL_MS : pause_ms;
        } else if (watcher->configured) {
            watcher->waiting = false;
        }
        events_run_hooks(watcher->events);
        pause_for(watcher, pause_ms);
    }
    jobs_stop(&watcher->jobs);
    return NULL;
}

static bool assemble(struct watcher *watcher, const char *program)
{
    const struct policy *policy = watcher->policy;
    struct control_options options = {
        .served_only = true, .context = watcher, .cancelled = is_stopping};

    watcher->name = volume_name_of(watcher->path);
    if (!watcher->name)
        return false;
    if (policy->metrics_file[0])
        watcher->metrics_file = policy_expand(policy->metrics_file, watcher->name);
    watcher->events = events_new(policy, watcher->path, watcher->name);
    watcher->control = control_new(watcher->path, &options);
    watcher->judge = (struct judge){.control = control_new(watcher->path, &options),
                                    .policy = policy,
                                    .events = watcher->events};
    watcher->keeper =
        (struct keeper){.control = watcher->control, .policy = policy, .events = watcher->events};
    watcher->jobs = (struct jobs){.control = watcher->control,
                                  .policy = policy,
                                  .events = watcher->events,
                                  .program = program,
                                  .volume_path = watcher->path,
                                  .volume_name = watcher->name};
    watcher->keeping.task = "the schedule";
    watcher->judging.task = "detection";
    watcher->metrics.task = "writing metrics";
    if (!watcher->events || !watcher->control || !watcher->judge.control ||
        pthread_create(&watcher->judging_thread, NULL, judge_snapshots, watcher) != 0)
        return false;
    watcher->threads =
        1 + (pthread_create(&watcher->keeping_thread, NULL, keep_watch, watcher) == 0);
    return watcher->threads == 2;
}

int watcher_start(const char *volume_path, const struct policy *policy, const char *program,
                  struct watcher **started, struct problem *problem)
{
    struct watcher *watcher = calloc(1, sizeof(*watcher));

    if (!watcher || !(watcher->path = strdup(volume_path))) {
        free(watcher);
        return problem_set(problem, -ENOMEM, "out of memory");
    }
    watcher->policy = policy;
    sem_init(&watcher->stop, 0, 0);
    sem_init(&watcher->judge_work, 0, 0);

    /* Two policies on one volume would prune each other's snapshots. */
    watcher->claim = backing_claim(watcher->path, problem);
    int error = watcher->claim < 0 ? watcher->claim : 0;

    if (!error && !assemble(watcher, program))
        error = problem_set(problem, -ENOMEM, "out of memory or threads for %s", volume_path);
    if (error)
        watcher_free(watcher);
    else
        *started = watcher;
    return error;
}

void watcher_ask_to_stop(struct watcher *watcher)
{
    atomic_store(&watcher->stopping, true);
    sem_post(&watcher->stop);
    sem_post(&watcher->judge_work);
}

void watcher_free(struct watcher *watcher)
{
    watcher_ask_to_stop(watcher);
    if (watcher->threads > 1)
        pthread_join(watcher->keeping_thread, NULL);
    if (watcher->threads > 0)
        pthread_join(watcher->judging_thread, NULL);
    control_close(watcher->control, NULL);
    control_close(watcher->judge.control, NULL);
    events_free(watcher->events);
    history_free(&watcher->history);
    if (watcher->claim >= 0)
        close(watcher->claim);
    sem_destroy(&watcher->stop);
    sem_destroy(&watcher->judge_work);
    free(watcher->metrics_file);
    free(watcher->name);
    free(watcher->path);
    free(watcher);
}
