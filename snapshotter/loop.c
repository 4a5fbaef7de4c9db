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
#include "snapshotter/bulletins.h"
#include "snapshotter/jobs.h"
#include "snapshotter/lapses.h"
#include "snapshotter/log_watch.h"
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
#define CEPH_POLL_MS 5000    /* looking for a server takes a new connection to the cluster */
#define ROUND_MS_MAX 10000   /* other people's snapshots get a verdict even under a slow schedule */
#define CONFIRMATION_MS 2000 /* an attachment writes its dirty data within this */
#define RETELL_MS HOUR_MS

/* A task that keeps failing is told of once an hour. */
struct trouble {
    const char *task;
    int error;
    uint64_t told_ms;
    _Atomic uint64_t until_ms; /* it counts as failing till then */
};

struct policy_loop {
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

    struct verdicts verdicts;
    struct trouble judging;

    struct control *control;
    struct retention retention;
    struct jobs jobs;
    struct bulletins bulletins;
    struct announced unremembered;
    struct log_watch log_watch;
    struct snapshot_list history;
    struct trouble keeping, metrics, reporting;
    bool configured, replica, waiting;
    uint64_t next_round_ms, next_metrics_ms;
};

static bool is_stopping(void *context)
{
    return atomic_load(&((struct policy_loop *)context)->stopping);
}

/* The server or its key is away, which status shows, and which is no fault of the policy. */
static bool is_absence(int error)
{
    return error == -ENOTCONN || error == -ECONNRESET || error == -ENOKEY || error == -EINTR;
}

static void report(struct policy_loop *loop, struct trouble *trouble, int error,
                   const struct problem *problem)
{
    uint64_t now = monotonic_ms();

    if (!error || is_absence(error) || is_stopping(loop))
        return;
    trouble->until_ms = now + (uint64_t)3 * ROUND_MS_MAX;
    if (error == trouble->error && now < trouble->told_ms + RETELL_MS)
        return;
    trouble->error = error;
    trouble->told_ms = now;
    events_tell(loop->events, "job-failed", json_pack("{s:s}", "job", trouble->task),
                "%s failed, and will be tried again: %s", trouble->task, problem->text);
}

/* Emptied files may be saves that are under way. A moment later it shows whether they were. */
static int confirm(struct policy_loop *loop, struct problem *problem)
{
    const struct timespec deadline = timespec_of_ms(monotonic_ms() + CONFIRMATION_MS);
    struct control *control = loop->verdicts.control;
    json_t *status = NULL;

    while (sem_clockwait(&loop->judge_work, CLOCK_MONOTONIC, &deadline) == 0 && !is_stopping(loop))
        continue;

    int error = control_call(control, "status", NULL, &status, problem);

    if (!error)
        error = member_number(json_object_get(status, "head"), "changed_bytes")
                    ? retention_snapshot(control, status, 0, problem)
                    : verdicts_judge_at_rest(&loop->verdicts, problem);
    json_decref(status);
    sem_post(&loop->judge_work);
    return error;
}

static void *judge_snapshots(void *context)
{
    struct policy_loop *loop = context;
    struct problem problem;

    while (!is_stopping(loop)) {
        if (sem_wait(&loop->judge_work) != 0)
            continue;
        while (sem_trywait(&loop->judge_work) == 0)
            continue;

        int error = is_stopping(loop) ? 0 : verdicts_judge_new(&loop->verdicts, &problem);

        if (!error && !is_stopping(loop))
            error = verdicts_look_back(&loop->verdicts, &problem);
        if (!error && loop->verdicts.unconfirmed)
            error = confirm(loop, &problem);
        report(loop, &loop->judging, error, &problem);
    }
    return NULL;
}

/* The server answers an alarm and enforces the quota by itself, so it needs these. */
static int configure(struct policy_loop *loop, struct problem *problem)
{
    const struct policy *policy = loop->policy;

    return control_call(loop->control, "watch.remember",
                        json_pack("{s:I, s:i, s:I}", "lock_ms", (json_int_t)policy->alarm_lock_ms,
                                  "read_only", policy->alarm_read_only, "fileserver_quota",
                                  (json_int_t)policy->fileserver_quota),
                        NULL, problem);
}

static int announce_news(struct policy_loop *loop, const json_t *reply, struct problem *problem)
{
    if (!announcement_is_due(reply))
        return 0;

    int error =
        announce(loop->control, loop->events, &loop->history, reply, &loop->unremembered, problem);

    sem_post(&loop->judge_work);
    return error;
}

/* A replica takes no snapshots, and prunes by rules of its own. */
static int keep_schedule(struct policy_loop *loop, const json_t *status, bool alarm,
                         struct problem *problem)
{
    int error = snapshot_list_load(loop->control, 0, &loop->history, problem);

    loop->replica = member_flag(status, "replica");
    if (error || loop->replica)
        return error;
    if (!member_flag(status, "key_loaded"))
        return problem_set(problem, -ENOKEY, "the key is not loaded");
    if (!loop->configured && (error = configure(loop, problem)) != 0)
        return error;
    loop->configured = true;

    /* Pruning is what frees a full volume, so it goes on when no snapshot can be taken. */
    error = retention_take(&loop->retention, &loop->history, status, problem);
    report(loop, &loop->keeping, error, problem);
    sem_post(&loop->judge_work);

    struct listed_snapshot *validating =
        snapshot_list_find(&loop->history, loop->jobs.validation.subject);

    /* Checking a large filesystem takes longer than a short-lived snapshot lasts. */
    if (validating && loop->jobs.validation.pid)
        validating->held = true;
    return retention_tend(&loop->retention, &loop->history, alarm, problem);
}

static int run_round(struct policy_loop *loop, uint64_t clock_ms, bool alarm,
                     struct problem *problem)
{
    json_t *status = NULL;
    int error = control_call(loop->control, "status", NULL, &status, problem);

    loop->next_round_ms =
        clock_ms + min_u64(schedule_wait_ms(loop->policy, wall_clock_ms()), ROUND_MS_MAX);
    if (!error)
        error = keep_schedule(loop, status, alarm, problem);
    /* Only then does the status know which replica is the policy's. */
    if (json_is_object(json_object_get(status, "snapshotter")))
        lapses_tell(loop->events, status);
    json_decref(status);
    return error;
}

static void write_metrics(struct policy_loop *loop)
{
    struct problem problem;

    if (!loop->metrics_file || monotonic_ms() < loop->next_metrics_ms)
        return;
    loop->next_metrics_ms = monotonic_ms() + min_u64(loop->policy->tiers[0].every_ms, ROUND_MS_MAX);
    report(loop, &loop->metrics, metrics_write(loop->control, loop->metrics_file, &problem),
           &problem);
}

static void send_bulletins(struct policy_loop *loop, const json_t *reply)
{
    const struct trouble *troubles[] = {&loop->keeping, &loop->judging, &loop->metrics,
                                        &loop->reporting};
    json_t *failures = jobs_failures(&loop->jobs);
    struct problem problem;

    for (size_t i = 0; i < sizeof(troubles) / sizeof(troubles[0]); i++)
        if (monotonic_ms() < troubles[i]->until_ms)
            json_object_set_new(failures, troubles[i]->task,
                                json_string("see the snapshotter's log"));
    report(loop, &loop->reporting,
           bulletins_tend(&loop->bulletins, reply, failures, loop->configured || loop->replica,
                          &problem),
           &problem);
    json_decref(failures);
}

static void tell_of_acts(struct policy_loop *loop, bool urgent)
{
    struct problem problem;

    report(loop, &loop->reporting, log_watch_tend(&loop->log_watch, urgent, &problem), &problem);
}

static int attend(struct policy_loop *loop, const json_t *reply, uint64_t *pause_ms,
                  struct problem *problem)
{
    uint64_t clock_ms = member_number(json_object_get(reply, "memory"), "clock_ms");
    bool alarm = member_flag(json_object_get(reply, "alarm"), "active");
    int error = 0;

    if (clock_ms >= loop->next_round_ms)
        error = run_round(loop, clock_ms, alarm, problem);
    *pause_ms = min_u64(POLL_MS, loop->next_round_ms - clock_ms);
    /* Nobody must hear of the last alarm's acknowledgement after the next alarm. */
    if (alarm)
        tell_of_acts(loop, announcement_is_due(reply));
    if (loop->configured) {
        report(loop, &loop->keeping, error, problem);
        error = announce_news(loop, reply, problem);
    }
    if (!alarm)
        tell_of_acts(loop, false);
    if (loop->configured || loop->replica)
        jobs_tend(&loop->jobs, &loop->history, reply, loop->replica);
    write_metrics(loop);
    send_bulletins(loop, reply);
    return error;
}

static void pause_for(struct policy_loop *loop, uint64_t pause_ms)
{
    uint64_t until = monotonic_ms() + pause_ms;
    struct timespec deadline = timespec_of_ms(until);

    sem_clockwait(&loop->stop, CLOCK_MONOTONIC, &deadline);
}

static void *keep_watch(void *context)
{
    struct policy_loop *loop = context;
    struct problem problem;

    while (!is_stopping(loop)) {
        uint64_t pause_ms = POLL_MS;
        json_t *reply = NULL;
        int error = control_call(loop->control, "alarm.status", NULL, &reply, &problem);

        if (error)
            loop->next_round_ms = 0;
        else
            error = attend(loop, reply, &pause_ms, &problem);
        json_decref(reply);
        report(loop, &loop->keeping, error, &problem);
        if (is_absence(error) && !is_stopping(loop)) {
            if (!loop->waiting)
                events_log(loop->events, "the snapshotter waits: %s", problem.text);
            loop->waiting = true;
            loop->configured = false;
            loop->unremembered = (struct announced){0};
            pause_ms = backing_image(loop->path) ? CEPH_POLL_MS : pause_ms;
        } else if (loop->configured) {
            loop->waiting = false;
        }
        pause_for(loop, pause_ms);
    }
    jobs_stop(&loop->jobs);
    return NULL;
}

static bool assemble(struct policy_loop *loop, const char *program)
{
    const struct policy *policy = loop->policy;
    struct control_options options = {
        .served_only = true, .context = loop, .cancelled = is_stopping};

    loop->name = volume_name_of(loop->path);
    if (!loop->name)
        return false;
    if (policy->metrics_file[0])
        loop->metrics_file = policy_expand(policy->metrics_file, loop->name);
    loop->events = events_new(policy, loop->path, loop->name);
    loop->control = control_new(loop->path, &options);
    loop->verdicts = (struct verdicts){.control = control_new(loop->path, &options),
                                       .policy = policy,
                                       .events = loop->events,
                                       .cancelled = is_stopping,
                                       .context = loop};
    loop->retention =
        (struct retention){.control = loop->control, .policy = policy, .events = loop->events};
    loop->jobs = (struct jobs){.control = loop->control,
                               .policy = policy,
                               .events = loop->events,
                               .program = program,
                               .volume_path = loop->path,
                               .volume_name = loop->name};
    jobs_begin(&loop->jobs);
    loop->bulletins = (struct bulletins){.jobs = &loop->jobs,
                                         .control = loop->control,
                                         .policy = policy,
                                         .events = loop->events,
                                         .volume_name = loop->name,
                                         .in_touch_ms = monotonic_ms()};
    loop->log_watch =
        (struct log_watch){.control = loop->control, .policy = policy, .events = loop->events};
    loop->reporting.task = "reporting";
    loop->keeping.task = "the schedule";
    loop->judging.task = "detection";
    loop->metrics.task = "writing metrics";
    if (!loop->events || !loop->control || !loop->verdicts.control ||
        pthread_create(&loop->judging_thread, NULL, judge_snapshots, loop) != 0)
        return false;
    loop->threads = 1 + (pthread_create(&loop->keeping_thread, NULL, keep_watch, loop) == 0);
    return loop->threads == 2;
}

int policy_loop_start(const char *volume_path, const struct policy *policy, const char *program,
                      struct policy_loop **started, struct problem *problem)
{
    struct policy_loop *loop = calloc(1, sizeof(*loop));

    if (!loop || !(loop->path = strdup(volume_path))) {
        free(loop);
        return problem_set(problem, -ENOMEM, "out of memory");
    }
    loop->policy = policy;
    sem_init(&loop->stop, 0, 0);
    sem_init(&loop->judge_work, 0, 0);

    /* Two policies on one volume would prune each other's snapshots. */
    loop->claim = backing_claim(loop->path, problem);
    int error = loop->claim < 0 ? loop->claim : 0;

    if (!error && !assemble(loop, program))
        error = problem_set(problem, -ENOMEM, "out of memory or threads for %s", volume_path);
    if (error)
        policy_loop_free(loop);
    else
        *started = loop;
    return error;
}

void policy_loop_tick(struct policy_loop *loop)
{
    bulletins_watch_server(&loop->bulletins);
}

void policy_loop_hand_over(struct policy_loop *loop, const struct policy *next)
{
    log_watch_hand_over(&loop->log_watch, next);
}

void policy_loop_ask_to_stop(struct policy_loop *loop)
{
    atomic_store(&loop->stopping, true);
    sem_post(&loop->stop);
    sem_post(&loop->judge_work);
}

void policy_loop_free(struct policy_loop *loop)
{
    policy_loop_ask_to_stop(loop);
    if (loop->threads > 1)
        pthread_join(loop->keeping_thread, NULL);
    if (loop->threads > 0)
        pthread_join(loop->judging_thread, NULL);
    verdicts_end(&loop->verdicts);
    control_close(loop->control, NULL);
    control_close(loop->verdicts.control, NULL);
    events_free(loop->events);
    snapshot_list_free(&loop->history);
    if (loop->claim >= 0)
        close(loop->claim);
    sem_destroy(&loop->stop);
    sem_destroy(&loop->judge_work);
    free(loop->metrics_file);
    free(loop->name);
    free(loop->path);
    free(loop);
}
