/* SPDX-License-Identifier: BSD-3-Clause */
/* Changing a volume's history: snapshots, locks, holds, rollback, clones and deletion. */
#include "store/transaction.h"

#include <errno.h>
#include <inttypes.h>

/* The arguments of any of these changes, and what its check found out for it. */
struct version_job {
    struct version_id id;
    const struct snapshot_request *request;
    const char *name;
    uint64_t number;
    bool held;
    struct record record;
    struct version_id made;
};

static int run(struct volume *volume, const struct transaction *transaction,
               struct version_job *job, struct version_id *made, struct problem *problem)
{
    const int error = transaction_run(volume, transaction, job, problem);
    if (!error && made)
        *made = job->made;
    return error;
}

static int refuse_on_replica(const struct volume *volume, struct problem *problem)
{
    if (!volume->super.replica)
        return 0;
    return problem_set(problem, -EROFS,
                       "the volume is a replica, which only receives snapshots; to write to it, "
                       "use `redoubt promote`");
}

static int check_snapshot(struct volume *volume, void *argument, struct problem *problem)
{
    const struct version_job *job = argument;
    const int error = refuse_on_replica(volume, problem);
    if (error)
        return error;
    if (!head_find(volume, job->id.serial))
        return explain(problem, -ESTALE);
    if (volume->catalog.counts[VERSION_SNAPSHOT] >= SNAPSHOTS_MAX)
        return explain(problem, -EMLINK);
    return snapshot_check_request(volume, job->request, problem);
}

static int apply_snapshot(struct volume *volume, void *argument)
{
    struct version_job *job = argument;
    return head_snapshot(volume, head_find(volume, job->id.serial), job->request, &job->made);
}

int snapshot_create(struct volume *volume, struct version_id head,
                    const struct snapshot_request *request, struct version_id *made,
                    struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_TRIM, false, check_snapshot,
                                                   apply_snapshot};
    return run(volume, &transaction, &(struct version_job){.id = head, .request = request}, made,
               problem);
}

static int put_record(struct volume *volume, void *argument)
{
    const struct version_job *job = argument;
    return catalog_put(&volume->catalog, job->id.slot, &job->record);
}

static int refuse_locked(const struct record *record, uint64_t now, const char *advice,
                         struct problem *problem)
{
    const uint64_t seconds = divide_up(record->locked_until_ms - now, 1000);
    return problem_set(problem, -EPERM,
                       "the snapshot '%s' is locked for another %" PRIu64 "d %" PRIu64 "h %" PRIu64
                       "m %" PRIu64 "s, and %s",
                       record->portable.name, seconds / 86400, seconds / 3600 % 24,
                       seconds / 60 % 60, seconds % 60, advice);
}

static int check_lock(struct volume *volume, void *argument, struct problem *problem)
{
    struct version_job *job = argument;
    int error = snapshot_check_lock(job->number, problem);
    if (!error)
        error = record_fetch(volume, job->id, VERSION_SNAPSHOT, &job->record, problem);
    if (error)
        return error;
    const uint64_t now = volume_clock(volume, NULL);
    if (now + job->number < job->record.locked_until_ms)
        return refuse_locked(&job->record, now, "a lock can only be extended; give a longer time",
                             problem);
    job->record.locked_until_ms = now + job->number;
    return 0;
}

int snapshot_lock(struct volume *volume, struct version_id snapshot, uint64_t lock_ms,
                  struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_ESSENTIAL, false, check_lock,
                                                   put_record};
    return run(volume, &transaction, &(struct version_job){.id = snapshot, .number = lock_ms}, NULL,
               problem);
}

static int check_notes(struct volume *volume, void *argument, struct problem *problem)
{
    struct version_job *job = argument;
    const int error = record_fetch(volume, job->id, VERSION_SNAPSHOT, &job->record, problem);
    job->record.notes = job->request->notes;
    return error;
}

int snapshot_set_notes(struct volume *volume, struct version_id snapshot,
                       struct version_notes notes, struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_ESSENTIAL, false, check_notes,
                                                   put_record};
    const struct snapshot_request request = {.notes = notes};
    return run(volume, &transaction, &(struct version_job){.id = snapshot, .request = &request},
               NULL, problem);
}

static uint64_t *find_hold(struct record *record, uint64_t holder)
{
    for (size_t i = 0; i < VERSION_HOLDS_MAX; i++)
        if (record->holds[i] == holder)
            return &record->holds[i];
    return NULL;
}

static int check_hold(struct volume *volume, void *argument, struct problem *problem)
{
    struct version_job *job = argument;
    const int error = record_fetch(volume, job->id, VERSION_SNAPSHOT, &job->record, problem);
    if (error)
        return error;
    uint64_t *hold = find_hold(&job->record, job->number);
    if (!hold && job->held && !(hold = find_hold(&job->record, 0)))
        return problem_set(problem, -EMLINK,
                           "the snapshot '%s' has %d holds, which is the most; release one first",
                           job->record.portable.name, VERSION_HOLDS_MAX);
    if (hold)
        *hold = job->held ? job->number : 0;
    return 0;
}

int snapshot_hold(struct volume *volume, struct version_id snapshot, uint64_t holder, bool held,
                  struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_ESSENTIAL, false, check_hold,
                                                   put_record};
    return run(volume, &transaction,
               &(struct version_job){.id = snapshot, .number = holder, .held = held}, NULL,
               problem);
}

static int check_rollback(struct volume *volume, void *argument, struct problem *problem)
{
    struct version_job *job = argument;
    int error = refuse_on_replica(volume, problem);
    if (!error)
        error = snapshot_fetch_authentic(volume, job->id, &job->record, problem);
    return error ? error : snapshot_check_request(volume, job->request, problem);
}

static int apply_rollback(struct volume *volume, void *argument)
{
    struct version_job *job = argument;
    const int error = head_retire(volume, job->request);
    if (error)
        return error;
    /* A part is kept for the next recovery. With room to spare, the freeze takes it all back. */
    volume->super.recovery_held /= 4;
    /* After a promotion, a snapshot can be larger than the volume. */
    volume->super.size = max_u64(volume->size, job->record.portable.size);
    return head_start(volume, job->id.slot, &(struct record){.kind = VERSION_HEAD}, &job->made);
}

int volume_rollback(struct volume *volume, struct version_id target,
                    const struct snapshot_request *undo, struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_ROLLBACK, false, check_rollback,
                                                   apply_rollback};
    return run(volume, &transaction, &(struct version_job){.id = target, .request = undo}, NULL,
               problem);
}

static int check_clone(struct volume *volume, void *argument, struct problem *problem)
{
    struct version_job *job = argument;
    int error = refuse_on_replica(volume, problem);
    if (!error)
        error = snapshot_fetch_authentic(volume, job->id, &job->record, problem);
    if (!error && volume->catalog.counts[VERSION_CLONE] >= CLONES_MAX)
        error = problem_set(problem, -EMLINK, "a volume holds at most %u clones; delete one first",
                            CLONES_MAX);
    return error ? error : transaction_check_name(volume, VERSION_CLONE, job->name, problem);
}

static int apply_clone(struct volume *volume, void *argument)
{
    struct version_job *job = argument;
    struct record record = {.kind = VERSION_CLONE};
    volume->super.size = max_u64(volume->size, job->record.portable.size);
    memcpy(record.portable.name, job->name, strlen(job->name));
    return head_start(volume, job->id.slot, &record, &job->made);
}

int clone_create(struct volume *volume, struct version_id snapshot, const char *name,
                 struct version_id *made, struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_CLONE, false, check_clone, apply_clone};
    return run(volume, &transaction, &(struct version_job){.id = snapshot, .name = name}, made,
               problem);
}

static int check_delete(struct volume *volume, void *argument, struct problem *problem)
{
    struct version_job *job = argument;
    const struct catalog_entry *entry = catalog_entry(&volume->catalog, job->id);
    if (entry && entry->kind == VERSION_HEAD)
        return problem_set(problem, -EINVAL, "only snapshots and clones can be deleted");
    const int error = record_fetch(volume, job->id, entry ? entry->kind : VERSION_SNAPSHOT,
                                   &job->record, problem);
    if (error)
        return error;
    const uint64_t now = volume_clock(volume, NULL);
    if (now < job->record.locked_until_ms)
        return refuse_locked(&job->record, now, "nobody can delete it before then", problem);
    if (!all_zero(job->record.holds, sizeof job->record.holds))
        return problem_set(problem, -EBUSY,
                           "the snapshot '%s' is held as the base of the next replication; "
                           "replicate a newer one, or release the hold",
                           job->record.portable.name);
    return 0;
}

static int apply_delete(struct volume *volume, void *argument)
{
    struct version_job *job = argument;
    struct head *head = head_find(volume, job->id.serial);
    const int error = head ? head_end(volume, head, &job->record) : 0;
    job->record.kind = VERSION_HIDDEN;
    volume->may_reap = true;
    return error ? error : put_record(volume, job);
}

int version_delete(struct volume *volume, struct version_id id, struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_ESSENTIAL, false, check_delete,
                                                   apply_delete};
    return run(volume, &transaction, &(struct version_job){.id = id}, NULL, problem);
}
