/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/bookkeeping.h"

#include "common/escape.h"
#include "common/members.h"
#include "common/words.h"
#include "ops/replication.h"
#include "volume/describe.h"
#include "volume/mount_point.h"

#include <errno.h>

static int call_if_known(struct peer *peer, const char *operation, json_t *arguments,
                         json_t **result, struct problem *problem)
{
    const int error = peer_call(peer, operation, arguments, result, problem);
    return error == -ENOSYS ? 0 : error;
}

static json_int_t destination_of(const struct replication *job)
{
    return (json_int_t)holder_for(job->replica_address, 0);
}

static bool shares_filesystem(const json_t *place, const json_t *known)
{
    return *member_text(place, "filesystem") &&
           strcmp(member_text(place, "filesystem"), member_text(known, "filesystem")) == 0;
}

/*
 * Another disk may take its turn, but is then mounted too. Where only a hold tells of the replica,
 * the system's disk and the volume's own are what a bare mount point would be on.
 */
static bool is_unplugged(const json_t *place, const json_t *known)
{
    const char *was = member_text(known, "mount"), *is = member_text(place, "mount");
    if (!*is || !member_flag(known, "known"))
        return false;
    if (*was)
        return path_is_below(was, is);
    return member_flag(place, "vacant") &&
           (strcmp(is, "/") == 0 || shares_filesystem(place, known));
}

static int check_mounted(const json_t *place, const json_t *known, struct problem *problem)
{
    if (!is_unplugged(place, known))
        return 0;
    const char *was = member_text(known, "mount");
    problem_set(problem, 0,
                "the replica's disk is not mounted%s%s: plug it in and mount it. To start afresh "
                "without it, first run `redoubt replicate VOL DEST --forget` where the volume is",
                *was ? " at " : "", was);
    text_make_printable(problem->text);
    return -ENOMEDIUM;
}

static void copy_members(json_t *to, const json_t *from, const char *const *keys)
{
    for (; *keys; keys++)
        if (json_object_get(from, *keys))
            json_object_set(to, *keys, json_object_get(from, *keys));
}

/* Whoever has a bucket's credentials could rewrite what it remembered itself. */
static int remind_bucket(const struct replication *job, const json_t *known,
                         struct problem *problem)
{
    json_t *terms = json_pack("{s:b}", "hearsay", job->pulls);
    copy_members(terms, known, WORDS("lock_ms", "keep_ms", "shortest_keep_ms", "locked_until_ms"));
    return peer_call(job->replica, "bucket.recall", terms, NULL, problem);
}

int bookkeeping_begin(const struct replication *job, json_t *facts, struct problem *problem)
{
    json_t *known = NULL, *place = NULL;
    int error = call_if_known(job->source, "replica.recall",
                              json_pack("{s:I}", "holder", destination_of(job)), &known, problem);
    if (!error && job->to_bucket)
        error = remind_bucket(job, known, problem);
    if (!error)
        error = call_if_known(job->replica, "replica.place", NULL, &place, problem);
    if (!error)
        error = check_mounted(place, known, problem);
    if (*member_text(place, "mount"))
        json_object_set(facts, "mount", json_object_get(place, "mount"));
    json_object_set_new(facts, "same_filesystem", json_boolean(shares_filesystem(place, known)));
    json_object_set_new(
        facts, "max_lag_ms",
        json_integer(
            (json_int_t)(job->max_lag_ms ?: member_number(known, "max_lag_ms") & INT64_MAX)));
    if (!error && member_flag(place, "vacant") && shares_filesystem(place, known))
        job->notice("warning: the new replica is on the volume's own filesystem, and would be lost "
                    "with it. Is the backup disk mounted?");
    else if (!error && member_flag(place, "vacant") && member_flag(known, "known"))
        job->notice("the earlier replica is not there, so this starts another, as for a disk that "
                    "takes turns with it");
    json_decref(known);
    json_decref(place);
    return error;
}

/* A backup that is not on record is still a backup. */
void bookkeeping_note(const struct replication *job, uint64_t holder, const char *common,
                      json_t *facts, bool finished)
{
    struct problem cause, remark;
    json_t *note = json_pack("{s:I, s:o, s:s, s:b, s:O}", "holder", (json_int_t)holder,
                             "destination", describe_text(job->replica_label), "common",
                             common ? common : "", "finished", finished, "facts", facts);
    if (call_if_known(job->source, "replica.note", note, NULL, &cause) == 0 || !finished)
        return;
    problem_set(&remark, 0, "`redoubt status` will not know of this run: %s", cause.text);
    job->notice(remark.text);
}

/* Drops `answer`. */
static void take_answer(json_t *answer, json_t *facts, json_t *pruned)
{
    copy_members(facts, answer,
                 WORDS("lock_ms", "keep_ms", "shortest_keep_ms", "locked_until_ms", "lapsed_ms",
                       "room_bytes", "short_of_space", "days_left"));
    const json_t *names = json_object_get(answer, "pruned");
    for (size_t i = 0; i < json_array_size(names); i++)
        if (json_is_string(json_array_get(names, i)) &&
            !version_name_fault(json_string_value(json_array_get(names, i))))
            json_array_append(pruned, json_array_get(names, i));
    json_decref(answer);
}

int bookkeeping_renew(const struct replication *job, const char *common, json_t *facts,
                      json_t *pruned, struct problem *problem)
{
    json_t *answer = NULL;
    const int error = peer_call(job->replica, "bucket.renew", json_pack("{s:s*}", "common", common),
                                &answer, problem);
    take_answer(answer, facts, pruned);
    return error;
}

int bookkeeping_settle(const struct replication *job, json_t *facts, json_t *pruned,
                       struct problem *problem)
{
    json_t *answer = NULL;
    const int error = call_if_known(
        job->replica, "replica.settle",
        json_pack("{s:I}", "max_lag_ms", (json_int_t)member_number(facts, "max_lag_ms")), &answer,
        problem);
    take_answer(answer, facts, pruned);
    return error;
}

/* Drops `facts`. */
static json_t *note_of(const struct replication *job, json_t *facts)
{
    return json_pack("{s:I, s:o, s:o}", "holder", destination_of(job), "destination",
                     describe_text(job->replica_label), "facts", facts);
}

static void note_latest(const struct replication *job, json_t *facts)
{
    (void)peer_call(job->source, "replica.note", note_of(job, facts), NULL, &(struct problem){""});
}

/* The run's own connection is busy with the stream. Without a server, nobody watches the date. */
void bookkeeping_renewed(void *context, int64_t until_ms)
{
    const struct replication *job = context;
    const struct control_options options = {.served_only = true};
    struct control *control = job->source_path ? control_new(job->source_path, &options) : NULL;
    if (!control)
        return;
    (void)control_call(control, "replica.note",
                       note_of(job, json_pack("{s:I}", "locked_until_ms", (json_int_t)until_ms)),
                       NULL, &(struct problem){""});
    (void)control_close(control, NULL);
}

void bookkeeping_failure(const struct replication *job, const struct problem *problem)
{
    note_latest(job, json_pack("{s:o}", "error", describe_text(problem->text)));
}

void bookkeeping_verified(const struct replication *job)
{
    if (job->to_bucket)
        note_latest(job, json_pack("{s:i}", "lapsed_ms", 0));
}
