/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/jobs.h"

#include "common/bytes.h"
#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/members.h"
#include "volume/describe.h"
#include "volume/location.h"
#include "volume/replica_terms.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define RETRY_MS 60000
#define LATENESS_MS (2 * HOUR_MS) /* that a slow schedule of replication is allowed */
#define STOP_GRACE_MS 3000
#define ALARM_VALIDATIONS_MAX 3 /* as many as an alarm locks */
#define STATUS_DAMAGE 3

struct job_outcome {
    int status;
    char last_line[800];
    bool finished, lost_more, sent, lock_refused; /* from the report of a replication */
};

static void close_output(const struct job *job)
{
    if (job->report >= 0 && job->report != job->output)
        close(job->report);
    if (job->output >= 0)
        close(job->output);
}

static void start(struct jobs *jobs, struct job *job, const char *const *argv, uint64_t clock_ms)
{
    struct problem problem = {"out of memory"};

    job->output = memfd_create("redoubt-job", MFD_CLOEXEC);
    job->report = job->replicates ? memfd_create("redoubt-report", MFD_CLOEXEC) : job->output;

    struct child_options options = {.input = CHILD_NULL,
                                    .output = job->report,
                                    .errors = job->output,
                                    .orphan_signal = SIGTERM};

    if (job->output >= 0 && job->report >= 0 &&
        child_start(argv, &options, &job->pid, &problem) == 0)
        return;
    events_log(jobs->events, "cannot start `redoubt %s`: %s", argv[1], problem.text);
    close_output(job);
    job->pid = 0;
    job->not_before_ms = clock_ms + RETRY_MS;
}

static void read_report(int report, struct job_outcome *outcome)
{
    json_t *members = lseek(report, 0, SEEK_SET) == 0 ? json_loadfd(report, 0, NULL) : NULL;

    outcome->finished = member_flag(members, "finished");
    outcome->lost_more = member_number(members, "lost_bytes") > 0;
    outcome->sent = json_array_size(json_object_get(members, "sent")) > 0;
    outcome->lock_refused = member_flag(members, "lock_refused");
    json_decref(members);
}

/*
 * True once, when the job has done its work. A run of failures is told of once, and retried. A
 * replication that got past damage keeps to its schedule, but is not said to work again.
 */
static bool reap(struct jobs *jobs, struct job *job, uint64_t clock_ms, struct job_outcome *outcome)
{
    const char *name = job->name;

    if (!job->pid || (outcome->status = child_wait(job->pid, 0)) == -ETIMEDOUT)
        return false;
    file_last_line(job->output, outcome->last_line, sizeof(outcome->last_line));
    if (job->replicates)
        read_report(job->report, outcome);
    close_output(job);
    job->pid = 0;

    bool damage = outcome->status == STATUS_DAMAGE;
    bool incomplete = damage && job->replicates && outcome->finished;
    bool done = outcome->status == 0 || incomplete || (damage && !job->replicates);

    if (!done && !job->failing)
        events_tell(jobs->events, "job-failed", json_pack("{s:s}", "job", name),
                    "%s failed, and will be tried again: %s", name, outcome->last_line);
    if (incomplete && (outcome->lost_more || !job->incomplete))
        events_tell(jobs->events, "damage", json_pack("{s:s}", "job", name), "%s is incomplete: %s",
                    name, outcome->last_line);
    if (done && !incomplete && (job->failing || job->incomplete))
        events_tell(jobs->events, "job-ok", json_pack("{s:s}", "job", name), "%s works again",
                    name);
    snprintf(job->last_words, sizeof(job->last_words), "%s", outcome->last_line);
    job->failing = !done;
    job->incomplete = incomplete;
    job->not_before_ms = done ? 0 : clock_ms + RETRY_MS;
    return done;
}

static bool is_idle(const struct job *job, uint64_t clock_ms)
{
    return !job->pid && clock_ms >= job->not_before_ms;
}

static bool is_due(uint64_t every_ms, uint64_t last_ms, uint64_t clock_ms)
{
    return every_ms && clock_ms >= last_ms + every_ms;
}

static void remember(struct jobs *jobs, const char *key, uint64_t clock_ms)
{
    struct problem problem;

    if (control_call(jobs->control, "watch.remember", json_pack("{s:I}", key, (json_int_t)clock_ms),
                     NULL, &problem) != 0)
        events_log(jobs->events, "%s", problem.text);
}

static void tend_scrub(struct jobs *jobs, uint64_t now, uint64_t last_ms)
{
    struct job_outcome outcome;

    if (reap(jobs, &jobs->scrub, now, &outcome)) {
        remember(jobs, "scrubbed_ms", now);
        jobs->scrub.not_before_ms = now + jobs->policy->scrub_every_ms;
        if (outcome.status == STATUS_DAMAGE)
            events_tell(jobs->events, "damage", NULL,
                        "scrub found damage; `redoubt scrub` names it");
        else
            events_log(jobs->events, "scrub found no damage");
    } else if (is_idle(&jobs->scrub, now) && is_due(jobs->policy->scrub_every_ms, last_ms, now)) {
        start(jobs, &jobs->scrub, WORDS(jobs->program, "scrub", "--", jobs->volume_path), now);
    }
}

static void tend_validation(struct jobs *jobs, const struct listed_snapshot *clean, bool alarm,
                            uint64_t now, uint64_t last_ms)
{
    uint64_t every_ms = jobs->policy->validate_every_ms;
    struct job_outcome outcome;

    if (!alarm)
        jobs->alarm_validations = 0;
    if (reap(jobs, &jobs->validation, now, &outcome)) {
        remember(jobs, "validated_ms", now);
        jobs->validated = jobs->validation.subject;
        if (outcome.status == STATUS_DAMAGE)
            events_tell(jobs->events, "validation-failed", NULL, "%s", outcome.last_line);
        else
            events_log(jobs->events, "%s", outcome.last_line);
        return;
    }

    bool urgent = alarm && every_ms && jobs->alarm_validations < ALARM_VALIDATIONS_MAX;

    if (!clean || clean->validation != VALIDATION_NONE || clean->generation == jobs->validated ||
        !is_idle(&jobs->validation, now) || !(urgent || is_due(every_ms, last_ms, now)))
        return;
    jobs->alarm_validations += alarm;
    jobs->validation.subject = clean->generation;
    start(jobs, &jobs->validation,
          WORDS(jobs->program, "validate", "--", jobs->volume_path, clean->name), now);
}

static const struct policy_replica *wishes_of(const struct jobs *jobs,
                                              const struct replica_jobs *replica)
{
    return &jobs->policy->replicas[replica - jobs->replicas];
}

/* As `status` shows it: a command's arguments may be secret. To be freed. */
static char *label_of(const struct jobs *jobs, const struct policy_replica *wishes)
{
    return wishes->to[0] ? policy_replica_address(wishes, jobs->volume_name)
                         : label_for_command(wishes->via);
}

static void tell_of(struct jobs *jobs, const struct replica_jobs *replica, const char *event,
                    const char *text)
{
    AUTO_FREE char *label = label_of(jobs, wishes_of(jobs, replica));

    events_tell(jobs->events, event, json_pack("{s:o}", "replica", describe_text(label ?: "")),
                "%s (%s)", text, label ?: "");
}

/*
 * Whether an alarm's snapshot may go ahead of the attack's data, in a run of its own. Under other
 * wishes that would pass over snapshots that the replica is to get.
 */
static bool lock_goes_first(const struct policy_replica *wishes)
{
    return wishes->every_ms && strcmp(wishes->only, "newest") == 0;
}

static void start_replication(struct jobs *jobs, struct replica_jobs *replica,
                              const struct listed_snapshot *to_lock, uint64_t now)
{
    const struct policy_replica *wishes = wishes_of(jobs, replica);
    struct words argv = {0};

    words_add_all(&argv, WORDS(jobs->program, "replicate", "--json"));
    /* Only at the first try, so that a lock that fails stops no backups. */
    if (to_lock && to_lock->generation != replica->replication.subject && lock_goes_first(wishes))
        words_add(&argv, "--snapshot=%s", to_lock->name);
    else if (strcmp(wishes->only, "all") != 0)
        words_add(&argv, "--only=%s", wishes->only);
    if (wishes->every_ms + LATENESS_MS > REPLICA_LAG_DEFAULT_MS)
        words_add(&argv, "--max-lag=%" PRIu64 "s", (wishes->every_ms + LATENESS_MS) / 1000);
    if (to_lock) {
        words_add(&argv, "--lock-snapshot=%s", to_lock->name);
        words_add(&argv, "--for=%" PRIu64 "s", jobs->policy->alarm_lock_ms / 1000);
    }
    policy_replica_words(wishes, jobs->volume_path, jobs->volume_name, &argv);
    replica->replication.subject = to_lock ? to_lock->generation : 0;
    start(jobs, &replica->replication, argv.list, now);
    words_free(&argv);
}

/* Also tells the volume what to expect, so that its status knows when a test is overdue. */
static bool restore_test_is_due(struct jobs *jobs, struct replica_jobs *replica, uint64_t now)
{
    const uint64_t every_ms = policy_restore_test_ms(jobs->policy, wishes_of(jobs, replica));
    AUTO_FREE char *address = policy_replica_address(wishes_of(jobs, replica), jobs->volume_name);
    json_t *reply = NULL;

    replica->test_asked_ms = now;
    if (control_call(jobs->control, "restore_test.expect",
                     json_pack("{s:i, s:o, s:I}", "place", (int)(replica - jobs->replicas),
                               "destination", describe_text(address ?: ""), "every_ms",
                               (json_int_t)every_ms),
                     &reply, &(struct problem){""}) != 0)
        return false;

    const bool due = member_flag(reply, "due"), overdue = member_flag(reply, "overdue");

    json_decref(reply);
    if (overdue && !replica->test_overdue)
        tell_of(jobs, replica, "restore-test-overdue",
                "the replica's restore test is long overdue, so it is not known whether files "
                "can be restored from it; `redoubt test-restore` shows why");
    replica->test_overdue = overdue;
    if (!due) /* a test by hand has come to a verdict meanwhile */
        replica->restore_test.failing = false;
    return due;
}

static void start_restore_test(struct jobs *jobs, struct replica_jobs *replica, uint64_t now)
{
    struct words argv = {0};

    words_add_all(&argv, WORDS(jobs->program, "test-restore"));
    policy_replica_words(wishes_of(jobs, replica), jobs->volume_path, jobs->volume_name, &argv);
    start(jobs, &replica->restore_test, argv.list, now);
    words_free(&argv);
}

/* Waiting here for it to end would hold up a snapshot. */
static void dismiss(struct job *job)
{
    if (!job->dismissed)
        kill(job->pid, SIGTERM);
    job->dismissed = child_wait(job->pid, 0) == -ETIMEDOUT;
    if (job->dismissed)
        return;
    close_output(job);
    job->pid = 0;
}

static void tend_restore_test(struct jobs *jobs, struct replica_jobs *replica, uint64_t now)
{
    const uint64_t ask_every_ms =
        min_u64(RETRY_MS, jobs->policy->restore_test_every_ms ?: RETRY_MS);
    struct job_outcome outcome;

    if (replica->restore_test.dismissed) {
        dismiss(&replica->restore_test);
    } else if (reap(jobs, &replica->restore_test, now, &outcome)) {
        if (outcome.status == STATUS_DAMAGE)
            tell_of(jobs, replica, "restore-test-failed", outcome.last_line);
        else
            events_log(jobs->events, "%s", outcome.last_line);
    }
    if (!replica->restore_test.pid &&
        (!replica->test_asked_ms || is_due(ask_every_ms, replica->test_asked_ms, now)))
        (void)restore_test_is_due(jobs, replica, now);
}

/* An alarm may be acknowledged before a replica that is busy or away has heard of it. */
static const struct listed_snapshot *owed_lock(struct replica_jobs *replica,
                                               const struct snapshot_list *history, bool alarm)
{
    uint64_t owed = replica->lock_refused ? 0 : replica->owed;

    if (alarm && history->last_clean)
        owed = history->last_clean;
    if (owed == replica->secured)
        owed = 0;
    if (owed != replica->owed) {
        replica->owed = owed;
        replica->lock_refused = false;
        replica->replication.not_before_ms = 0;
    }
    return owed ? snapshot_list_find(history, owed) : NULL;
}

static bool reap_replication(struct jobs *jobs, struct replica_jobs *replica, uint64_t now)
{
    const struct policy_replica *wishes = wishes_of(jobs, replica);
    struct job *job = &replica->replication;
    struct job_outcome outcome = {0};

    if (!reap(jobs, job, now, &outcome)) {
        replica->lock_refused |= outcome.lock_refused && job->subject == replica->owed;
        /* Each try would leave another snapshot there, to be paid for until it is pruned. */
        if (policy_replica_is_bucket(wishes) && (outcome.sent || outcome.lock_refused))
            job->not_before_ms = now + (wishes->every_ms ?: HOUR_MS);
        return false;
    }
    replica->replicated_ms = now;
    if (job->subject) {
        replica->secured = job->subject;
        tell_of(jobs, replica, "replica-locked",
                "the replica has the last clean snapshot, and has locked it");
    }
    return true;
}

/* It also runs when nothing is new, since only a run renews a bucket's locks. */
static void tend_replication(struct jobs *jobs, struct replica_jobs *replica,
                             const struct snapshot_list *history, bool alarm, uint64_t now)
{
    const struct policy_replica *wishes = wishes_of(jobs, replica);
    const uint64_t every_ms = wishes->every_ms;
    struct job *job = &replica->replication;
    const bool replicated = !job->dismissed && reap_replication(jobs, replica, now);
    const struct listed_snapshot *to_lock = owed_lock(replica, history, alarm);

    if (job->dismissed ||
        (job->pid && to_lock && job->subject != to_lock->generation && lock_goes_first(wishes)))
        dismiss(job);
    if (!policy_replica_is_set(wishes) || !is_idle(job, now))
        return;
    /* The two take turns at the replica, but an alarm does not wait for a test. */
    if (to_lock) {
        if (replica->restore_test.pid)
            dismiss(&replica->restore_test);
        else
            start_replication(jobs, replica, to_lock, now);
    } else if (replicated && is_idle(&replica->restore_test, now) &&
               restore_test_is_due(jobs, replica, now)) {
        start_restore_test(jobs, replica, now);
    } else if (!replica->restore_test.pid && ((every_ms && !replica->replicated_ms) ||
                                              is_due(every_ms, replica->replicated_ms, now))) {
        start_replication(jobs, replica, NULL, now);
    }
}

void jobs_begin(struct jobs *jobs)
{
    jobs->validation = (struct job){.name = "validation"};
    jobs->scrub = (struct job){.name = "scrub"};
    for (unsigned i = 0; i < POLICY_REPLICAS_MAX; i++) {
        struct replica_jobs *replica = &jobs->replicas[i];
        const char *name = jobs->policy->replicas[i].name;

        replica->replication.replicates = true;
        snprintf(replica->replication.name, sizeof(replica->replication.name), "replication%s%s",
                 *name ? " " : "", name);
        snprintf(replica->restore_test.name, sizeof(replica->restore_test.name),
                 "the restore test%s%s", *name ? " of " : "", name);
    }
}

void jobs_tend(struct jobs *jobs, const struct snapshot_list *history, const json_t *alarm,
               bool replica)
{
    const json_t *memory = json_object_get(alarm, "memory");
    const struct listed_snapshot *clean = snapshot_list_find(history, history->last_clean);
    bool active = member_flag(json_object_get(alarm, "alarm"), "active");
    uint64_t now = member_number(memory, "clock_ms");

    tend_scrub(jobs, now, member_number(memory, "scrubbed_ms"));
    if (replica || history->count == 0)
        return;
    tend_validation(jobs, clean, active, now, member_number(memory, "validated_ms"));
    for (unsigned i = 0; i < POLICY_REPLICAS_MAX; i++) {
        tend_restore_test(jobs, &jobs->replicas[i], now);
        tend_replication(jobs, &jobs->replicas[i], history, active, now);
    }
}

static void add_failure(json_t *failures, const struct job *job)
{
    if (job->failing || job->incomplete)
        json_object_set_new(failures, job->name, describe_text(job->last_words));
}

json_t *jobs_failures(const struct jobs *jobs)
{
    json_t *failures = json_object();

    add_failure(failures, &jobs->validation);
    add_failure(failures, &jobs->scrub);
    for (unsigned i = 0; i < POLICY_REPLICAS_MAX; i++) {
        add_failure(failures, &jobs->replicas[i].replication);
        add_failure(failures, &jobs->replicas[i].restore_test);
    }
    return failures;
}

json_t *jobs_replicas(const struct jobs *jobs)
{
    json_t *replicas = json_array();

    for (unsigned i = 0; i < POLICY_REPLICAS_MAX; i++) {
        const struct policy_replica *wishes = &jobs->policy->replicas[i];

        if (!policy_replica_is_set(wishes) || !wishes->every_ms)
            continue;

        AUTO_FREE char *address = policy_replica_address(wishes, jobs->volume_name);
        AUTO_FREE char *label = label_of(jobs, wishes);

        if (address && label)
            json_array_append_new(replicas,
                                  json_pack("{s:o, s:o, s:s}", "address", describe_text(address),
                                            "label", describe_text(label), "job",
                                            jobs->replicas[i].replication.name));
    }
    return replicas;
}

static void stop(struct job *job)
{
    if (!job->pid)
        return;
    child_stop(job->pid, STOP_GRACE_MS);
    close_output(job);
    job->pid = 0;
}

void jobs_stop(struct jobs *jobs)
{
    stop(&jobs->validation);
    stop(&jobs->scrub);
    for (unsigned i = 0; i < POLICY_REPLICAS_MAX; i++) {
        stop(&jobs->replicas[i].replication);
        stop(&jobs->replicas[i].restore_test);
    }
}
