/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/replicate.h"

#include "admin/remote/bookkeeping.h"
#include "admin/remote/key_transfer.h"
#include "admin/remote/loss_report.h"
#include "admin/remote/new_replica.h"
#include "admin/remote/stream_pipe.h"
#include "common/members.h"

#include <errno.h>
#include <string.h>

#define FIRST_SURVEY_SNAPSHOTS 8

struct run {
    const struct replication *job;
    struct problem *problem;
    struct inventory source, replica;
    struct listed *last_common;
    uint64_t holder;
    bool held;
    json_t *sent, *pruned;
    uint64_t bytes, lost_bytes;
    const json_t *first_incomplete; /* in `sent` */
    struct problem refusal;         /* of a snapshot that was passed over; empty if none was */
};

static const char *name_or_null(const struct listed *snapshot)
{
    return snapshot ? snapshot->name : NULL;
}

static bool is_replica(const struct inventory *side)
{
    return json_is_true(json_object_get(side->summary, "replica"));
}

static int create_replica(struct run *run)
{
    if (!run->source.count)
        return problem_set(run->problem, -ENOENT,
                           "the volume has no snapshot to send: give --now to take one");
    const struct listed *newest = &run->source.snapshots[run->source.count - 1];
    json_t *spec =
        json_pack("{s:s, s:I, s:s}", "id", inventory_text(&run->source, "id"), "size",
                  (json_int_t)newest->size, "keyslots", inventory_text(&run->source, "keyslots"));
    int error = peer_call(run->job->replica, "replica.create", spec, NULL, run->problem);
    return error ? error : inventory_load(run->job->replica, &run->replica, run->problem);
}

static int check_replica(const struct run *run)
{
    const char *source_id = inventory_text(&run->source, "id");
    const char *replica_id = inventory_text(&run->replica, "id");
    if (strcmp(source_id, replica_id) != 0)
        return problem_set(run->problem, -EXDEV,
                           "the destination belongs to another volume (id %s, not %s): each "
                           "volume needs a replica of its own",
                           replica_id, source_id);
    if (!is_replica(&run->replica))
        return problem_set(run->problem, -EROFS,
                           "the destination is a primary, not a replica: if it is to become one, "
                           "run 'redoubt demote' on it");
    return 0;
}

/* Compares the source's `newest` snapshots, or with 0 all. */
static int survey(struct run *run, unsigned newest)
{
    const struct replication *job = run->job;
    run->last_common = NULL;
    int error = inventory_load_newest(job->source, newest, &run->source, run->problem);
    if (error)
        return error;
    error = inventory_load_to_match(job->replica, &run->source, &run->replica, run->problem);
    if (may_be_vacant(error) && job->dry_run)
        return 0;
    if (may_be_vacant(error))
        error = create_replica(run);
    if (!error)
        error = check_replica(run);
    if (!error)
        error = inventory_compare(&run->source, &run->replica, run->problem);
    if (error)
        return error;

    /* A far end is not asked which disk it is: it could gather holds by naming a new one daily. */
    uint64_t disk = job->disks_take_turns ? member_number(run->replica.summary, "created_ms") : 0;
    run->holder = holder_for(job->replica_address, disk);
    run->last_common = inventory_last_common(&run->source);
    return 0;
}

static bool is_from_last_common_on(const struct run *run, const struct listed *snapshot)
{
    return snapshot && snapshot >= run->last_common;
}

/* Whether the older snapshots, which are not listed, could change nothing that this run does. */
static bool survey_suffices(const struct run *run)
{
    const struct inventory *source = &run->source;
    const struct replication *job = run->job;
    if (!inventory_is_partial(source))
        return true;
    bool enough = run->last_common && !json_object_get(run->replica.summary, "incoming");
    for (size_t i = source->count; enough && &source->snapshots[--i] != run->last_common;)
        enough = is_from_last_common_on(run, inventory_parent(source, &source->snapshots[i]));
    if (enough && job->lock_name)
        enough = is_from_last_common_on(run, inventory_by_name(source, job->lock_name));
    for (const char *const *name = job->names; enough && name && *name; name++)
        enough = is_from_last_common_on(run, inventory_by_name(source, *name));
    return enough;
}

/* Listing a long history would cost a run far more than its few new snapshots do. */
static int survey_enough(struct run *run)
{
    int error = survey(run, FIRST_SURVEY_SNAPSHOTS);
    if (!error && !survey_suffices(run))
        error = survey(run, LIST_PART_MAX);
    if (!error && !survey_suffices(run))
        error = survey(run, 0);
    return error;
}

static int want_by_name(struct run *run, const char *name)
{
    struct listed *snapshot = inventory_by_typed_name(&run->source, name);
    if (!snapshot)
        return problem_set(run->problem, -ENOENT,
                           "there is no snapshot '%s' to send: see 'redoubt snapshot list'", name);
    snapshot->wanted = true;
    return 0;
}

/* Nothing older than the last common snapshot goes unasked: the replica may have pruned it. */
static int choose(struct run *run)
{
    const struct replication *job = run->job;
    size_t first = run->last_common ? (size_t)(run->last_common - run->source.snapshots) + 1 : 0;
    for (size_t i = first; i < run->source.count && job->selection != SELECT_NONE; i++) {
        struct listed *snapshot = &run->source.snapshots[i];
        snapshot->wanted = job->selection == SELECT_ALL || i + 1 == run->source.count ||
                           (job->selection == SELECT_LOCKED && snapshot->locked);
    }
    int error = job->lock_name ? want_by_name(run, job->lock_name) : 0;
    for (const char *const *name = job->names; !error && name && *name; name++)
        error = want_by_name(run, *name);
    return error;
}

static int pass_on_keys(struct run *run, bool again)
{
    return keys_pass_on(run->job->replica, &run->source, &run->replica, again, run->problem);
}

/* A backup without a hold is still a backup, so a failure here is only remarked on, once. */
static void hold(struct run *run, const struct listed *next)
{
    if (!run->held)
        return;
    json_t *arguments = json_pack("{s:I, s:s*, s:s*}", "holder", (json_int_t)run->holder, "base",
                                  name_or_null(run->last_common), "next", name_or_null(next));
    json_t *result = NULL;
    struct problem cause, remark;
    const char *operation = is_replica(&run->source) ? "replica.hold_keyless" : "replica.hold";
    int error = peer_call(run->job->source, operation, arguments, &result, &cause);
    run->held = !error && json_is_true(json_object_get(result, "held"));
    json_decref(result);
    if (run->held || error == -EINTR)
        return;
    problem_set(&remark, 0,
                "cannot hold the last common snapshot on the source (%s). Do not delete it, or "
                "the next run may have to send everything",
                error ? cause.text : "without its key, the volume is read-only");
    run->job->notice(remark.text);
}

static json_int_t measure(struct run *run, const struct listed *snapshot, const struct listed *base)
{
    json_t *arguments =
        json_pack("{s:s, s:s*}", "name", snapshot->name, "base", name_or_null(base));
    json_t *result = NULL;
    int error = peer_call(run->job->source, "replica.measure", arguments, &result, NULL);
    json_int_t bytes = error ? INT64_MAX : (json_int_t)member_number(result, "bytes");
    json_decref(result);
    return bytes;
}

/* After a rollback, an ancestor may be nearer than the last common snapshot. */
static const struct listed *choose_base(struct run *run, const struct listed *snapshot)
{
    const struct listed *ancestor = inventory_parent(&run->source, snapshot);
    while (ancestor && !ancestor->common)
        ancestor = inventory_parent(&run->source, ancestor);
    if (!ancestor || ancestor == run->last_common)
        return run->last_common;
    return measure(run, snapshot, ancestor) <= measure(run, snapshot, run->last_common)
               ? ancestor
               : run->last_common;
}

static void note_arrival(struct run *run, struct listed *snapshot, json_t *entry,
                         const json_t *receipt)
{
    snapshot->common = true;
    if (!run->last_common || snapshot > run->last_common)
        run->last_common = snapshot;
    run->bytes += member_number(entry, "bytes");
    run->lost_bytes += member_number(entry, "lost_bytes");
    if (run->lost_bytes && !run->first_incomplete)
        run->first_incomplete = entry;
    if (run->job->sent)
        run->job->sent(entry);
    json_array_append_new(run->sent, entry);

    const json_t *pruned = json_object_get(receipt, "pruned");
    for (size_t i = 0; i < json_array_size(pruned); i++) {
        const char *name = json_string_value(json_array_get(pruned, i));
        if (!name || version_name_fault(name))
            continue;
        json_array_append_new(run->pruned, json_string(name));
        struct listed *gone = inventory_by_name(&run->source, name);
        if (gone && gone != snapshot)
            gone->common = gone->wanted = false;
    }
    if (!run->last_common->common)
        run->last_common = inventory_last_common(&run->source);
}

static int pretend_to_send(struct run *run, struct listed *snapshot, const struct listed *base)
{
    const json_int_t bytes = measure(run, snapshot, base);
    if (bytes == INT64_MAX)
        return problem_set(run->problem, -EIO,
                           "cannot measure '%s', which is damaged or has just been deleted",
                           snapshot->name);
    note_arrival(run, snapshot,
                 json_pack("{s:s, s:s?, s:I, s:b, s:I, s:[]}", "name", snapshot->name, "base",
                           name_or_null(base), "bytes", bytes, "resumed", false, "lost_bytes",
                           (json_int_t)0, "lost"),
                 NULL);
    return 0;
}

static int send_one(struct run *run, struct listed *snapshot, const struct listed *base,
                    json_int_t start_block)
{
    if (run->job->dry_run)
        return pretend_to_send(run, snapshot, base);
    hold(run, snapshot);
    struct transfer_end from = {
        .peer = run->job->source,
        .operation = "replica.send",
        .arguments =
            json_pack("{s:s, s:s*, s:I, s:I}", "name", snapshot->name, "base", name_or_null(base),
                      "start_block", start_block, "rate", (json_int_t)run->job->rate),
    };
    if (knows_key_tables(&run->source) && knows_key_tables(&run->replica))
        json_object_set_new(from.arguments, "key_table", json_true());
    struct transfer_end to = {.peer = run->job->replica, .operation = "replica.receive"};
    int error = stream_pipe_run(&from, &to, run->problem);
    if (error) /* -ESTALE stands for anything that the source no longer has */
        return from.error == -ENOENT ? -ESTALE : error;

    json_t *entry = json_pack(
        "{s:s, s:s?, s:I, s:b}", "name", snapshot->name, "base", name_or_null(base), "bytes",
        (json_int_t)member_number(from.result, "bytes"), "resumed", start_block != 0);
    losses_copy(entry, from.result);
    note_arrival(run, snapshot, entry, to.result);
    json_decref(from.result);
    json_decref(to.result);
    return 0;
}

/* A run for a lock alone is urgent, and what came after that snapshot may be an attack's data. */
static bool would_delay_lock(const struct run *run, const struct listed *snapshot)
{
    const struct replication *job = run->job;
    return job->lock_name && job->selection == SELECT_NONE && run->last_common &&
           !snapshot->wanted && snapshot > inventory_by_typed_name(&run->source, job->lock_name);
}

/* Hours may have gone into it, so it is finished even if this run would not have chosen it. */
static int resume(struct run *run)
{
    const char *fingerprint, *base_fingerprint = NULL;
    json_int_t cursor;
    if (json_unpack(run->replica.summary, "{s:{s:s, s?s, s:I}}", "incoming", "snapshot",
                    &fingerprint, "base", &base_fingerprint, "cursor", &cursor) != 0)
        return 0;
    struct listed *snapshot = inventory_by_fingerprint(&run->source, fingerprint);
    const struct listed *base = inventory_by_fingerprint(&run->source, base_fingerprint);
    if (!snapshot || snapshot->common || cursor <= 0 || would_delay_lock(run, snapshot) ||
        (base_fingerprint && !(base && base->common)))
        return 0;

    int error = send_one(run, snapshot, base, cursor);
    /* Damage that the source meets may lie across the cursor, where only a fresh start names it. */
    if (error != -EPROTO)
        return error == -ESTALE || error == -ENOENT || error == -EBADMSG ? 0 : error;
    /* If the replica has thrown it away, the earlier part was bad, and a fresh start will do. */
    if (inventory_load(run->job->replica, &run->replica, NULL) != 0 ||
        json_object_get(run->replica.summary, "incoming"))
        return error;
    return 0;
}

/* Snapshots come and go on the source meanwhile. Those that have gone cannot serve as bases. */
static int forget_the_deleted(struct run *run)
{
    struct inventory now = {0};
    int error = inventory_load(run->job->source, &now, run->problem);
    for (size_t i = 0; !error && i < run->source.count; i++) {
        struct listed *snapshot = &run->source.snapshots[i];
        if (snapshot->common || snapshot->wanted)
            if (!inventory_by_fingerprint(&now, snapshot->fingerprint))
                snapshot->common = snapshot->wanted = false;
    }
    inventory_free(&now);
    run->last_common = inventory_last_common(&run->source);
    return error;
}

static int send_wanted(struct run *run)
{
    for (size_t i = 0; i < run->source.count; i++) {
        struct listed *snapshot = &run->source.snapshots[i];
        if (!snapshot->wanted || snapshot->common)
            continue;
        int error = send_one(run, snapshot, choose_base(run, snapshot), 0);
        if (error == -ENOLINK) /* a bucket distrusts that ancestor */
            error = send_one(run, snapshot, run->last_common, 0);
        if (error == -ESTALE && inventory_is_partial(&run->source))
            return error;
        if (error == -ESTALE && !(error = forget_the_deleted(run)) && snapshot->wanted)
            error = send_one(run, snapshot, choose_base(run, snapshot), 0);
        if (error == -EEXIST) /* one name that is taken must not stop the backups after it */
            run->refusal = *run->problem;
        else if (error && error != -ESTALE)
            return error;
    }
    return 0;
}

static int lock_on_replica(struct run *run, json_t *report)
{
    const struct replication *job = run->job;
    const struct listed *snapshot = inventory_by_typed_name(&run->source, job->lock_name);
    if (!snapshot->common)
        return problem_set(run->problem, -ENOENT,
                           "'%s' did not reach the replica, so it cannot be locked there. %s",
                           job->lock_name, run->refusal.text);
    json_t *result = NULL;
    int error = peer_call(job->replica, "replica.lock",
                          json_pack("{s:s, s:I, s:s*}", "name", snapshot->name, "lock_ms",
                                    (json_int_t)job->lock_ms, "fingerprint",
                                    job->to_bucket ? snapshot->fingerprint : NULL),
                          &result, run->problem);
    if (!error)
        json_object_set_new(report, "locked",
                            json_pack("{s:s, s:I}", "name", job->lock_name, "lock_remaining_ms",
                                      (json_int_t)member_number(result, "lock_remaining_ms")));
    json_decref(result);
    return error;
}

/* An outage passes. Any other failure is the replica's answer, which a retry would get again. */
static int ask_for_lock(struct run *run, json_t *report)
{
    const int error = lock_on_replica(run, report);
    if (error && error != -ECONNRESET && error != -ETIMEDOUT && error != -EINTR)
        json_object_set_new(report, "lock_refused", json_true());
    return error;
}

static bool replica_is_damaged(const struct run *run)
{
    return run->lost_bytes || member_number(run->replica.summary, "damage");
}

static int tell_of_damage(const struct run *run)
{
    if (run->first_incomplete && run->job->from_bucket)
        return problem_set(run->problem, -EBADMSG,
                           "the bucket's copy is damaged, so '%s' and the snapshots that share the "
                           "damage arrived without %s; all else is whole. `redoubt scrub` names "
                           "them on the new replica",
                           member_text(run->first_incomplete, "name"),
                           losses_describe(run->first_incomplete).text);
    if (run->first_incomplete)
        return problem_set(run->problem, -EBADMSG,
                           "the volume is damaged, so '%s' and the snapshots that share the damage "
                           "reached the replica without %s; all else was sent. `redoubt scrub VOL` "
                           "names the damage. Mend it from another replica, or write those files "
                           "again",
                           member_text(run->first_incomplete, "name"),
                           losses_describe(run->first_incomplete).text);
    if (run->job->to_bucket)
        return problem_set(run->problem, -EBADMSG,
                           "everything was sent, but the bucket's newest snapshot lacks what the "
                           "volume had lost when it was sent. This ends once those files have been "
                           "written again, or with a new prefix");
    return problem_set(run->problem, -EBADMSG,
                       "everything was sent, but the replica holds damaged snapshots. Where it is, "
                       "`redoubt scrub REPLICA --repair-from VOL` names them and mends what the "
                       "volume still has; once a scrub finds no damage there, this ends");
}

static void fill_report(const struct run *run, bool finished, json_t *report)
{
    json_object_update_new(report, json_pack("{s:b, s:I, s:b}", "finished", finished, "lost_bytes",
                                             (json_int_t)run->lost_bytes, "replica_damaged",
                                             replica_is_damaged(run)));
    const struct listed *common = run->last_common;
    json_object_update_new(report, json_pack("{s:o, s:I, s:o, s:s?, s:o?, s:b}", "sent", run->sent,
                                             "bytes", (json_int_t)run->bytes, "pruned", run->pruned,
                                             "common", name_or_null(common), "common_time_ms",
                                             common ? json_integer(common->wall_ms) : NULL, "held",
                                             run->held && common));
}

/* A bucket's locks come first, so that a snapshot that cannot be sent does not let them run out. */
static int renew(struct run *run, json_t *facts)
{
    if (!run->job->to_bucket)
        return 0;
    const size_t before = json_array_size(run->pruned);
    const int error =
        bookkeeping_renew(run->job, run->last_common ? run->last_common->fingerprint : NULL, facts,
                          run->pruned, run->problem);
    for (size_t i = before; i < json_array_size(run->pruned); i++) {
        struct listed *gone =
            inventory_by_name(&run->source, json_string_value(json_array_get(run->pruned, i)));
        if (gone && gone != run->last_common)
            gone->common = false;
    }
    return error;
}

static int rehearse(const struct replication *replication, json_t *report, struct problem *problem)
{
    struct run run = {replication, problem, .sent = json_array(), .pruned = json_array()};
    json_t *facts = json_object();
    const int error = bookkeeping_begin(replication, facts, problem)
                          ?: survey_enough(&run)
                          ?: choose(&run)
                          ?: send_wanted(&run);
    json_decref(facts);
    fill_report(&run, !error, report);
    inventory_free(&run.source);
    inventory_free(&run.replica);
    return error;
}

int replicate(const struct replication *replication, json_t *report, struct problem *problem)
{
    if (replication->dry_run)
        return rehearse(replication, report, problem);
    struct run run = {replication, problem, .held = true, .sent = json_array(),
                      .pruned = json_array()};
    json_t *facts = json_object();
    int error = bookkeeping_begin(replication, facts, problem)
                    ?: survey_enough(&run)
                    ?: renew(&run, facts);
    /* Before the first hold, which would pass for a snapshot that has arrived. */
    if (!error)
        bookkeeping_note(replication, run.holder, name_or_null(run.last_common), facts, false);
    json_object_del(facts, "locked_until_ms"); /* bookkeeping_renewed may note a later one */
    if (!error)
        error = choose(&run) ?: pass_on_keys(&run, false) ?: resume(&run) ?: send_wanted(&run);
    /* A base has been deleted meanwhile, and the next best may be among those not listed. */
    if (error == -ESTALE && inventory_is_partial(&run.source))
        error = survey(&run, 0) ?: choose(&run) ?: send_wanted(&run);
    /* A replica's streams bring the slots of their day, which may hold a key that has since gone.
     */
    if (!error && is_replica(&run.source) && json_array_size(run.sent))
        error = pass_on_keys(&run, true);
    if (!error)
        hold(&run, NULL);
    if (!error)
        error = bookkeeping_settle(replication, facts, run.pruned, problem);
    if (!error && replication->lock_name)
        error = ask_for_lock(&run, report);
    if (!error && run.refusal.text[0])
        error = problem_set(problem, -EEXIST, "%s", run.refusal.text);
    const bool finished = !error;
    if (run.last_common || finished)
        bookkeeping_note(replication, run.holder, name_or_null(run.last_common), facts, finished);
    json_decref(facts);
    if (finished && replica_is_damaged(&run))
        error = tell_of_damage(&run);
    fill_report(&run, finished, report);
    inventory_free(&run.source);
    inventory_free(&run.replica);
    return error;
}
