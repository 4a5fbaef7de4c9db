/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/log_transfer.h"

#include "common/members.h"
#include "control/control_record.h"
#include "log/log_area.h"
#include "volume/describe.h"

#include <errno.h>

/* More than a whole log, so that only a lying source is cut short. */
#define ENTRIES_MAX 16384

static json_t *destination_of(const struct replication *job, const struct replication_end *end)
{
    return describe_text(log_destination(end->replica->address ? job->replica_address : NULL));
}

static json_t *describe_run(const struct replication *job, const struct replication_end *end)
{
    const json_t *report = end->report, *verified = json_object_get(report, "verified");
    /* The words of a failure may quote the command. */
    const bool by_command = end->source->via || end->replica->via;
    const char *why = !end->error ? "" : by_command ? error_text(end->error) : end->problem->text;
    const char *common = json_string_value(json_object_get(report, "common"));
    return json_pack("{s:b, s:o, s:s*, s:I, s:I, s:O*, s:o*}", "ok", !end->error, "destination",
                     destination_of(job, end), "snapshot", common, "sent",
                     (json_int_t)json_array_size(json_object_get(report, "sent")), "bytes",
                     (json_int_t)member_number(report, "bytes"), "verified_bytes",
                     json_object_get(verified, "bytes"), "error", *why ? describe_text(why) : NULL);
}

static int record(struct peer *peer, const char *event, json_t *details, struct problem *problem)
{
    return peer_call(peer, "log.record",
                     json_pack("{s:s, s:o}", "event", event, "details", details), NULL, problem);
}

static void gather(void *entries, json_t *item)
{
    if (json_array_size(entries) < ENTRIES_MAX && json_is_string(item) &&
        json_string_length(item) <= 2 * sizeof(struct log_entry))
        json_array_append(entries, item);
}

static int fetch(const struct replication *job, json_t *ends, json_t *entries, bool *diverged,
                 struct problem *problem)
{
    const struct control_request request = {.operation = "log.export",
                                            .arguments = json_pack("{s:O?}", "ends", ends),
                                            .stream = -1,
                                            .item = gather,
                                            .context = entries};
    json_t *result = NULL;
    json_array_clear(entries);
    const int error = peer_send(job->source, &request, &result, problem);
    *diverged = member_flag(result, "diverged");
    json_decref(result);
    return error;
}

static int deliver(const struct replication *job, const json_t *entries, struct problem *problem)
{
    bool full = false;
    int error = 0;
    for (size_t done = 0; !error && !full && done < json_array_size(entries);) {
        json_t *batch = json_array(), *result = NULL;
        while (json_array_size(batch) < LOG_BATCH_MAX && done < json_array_size(entries))
            json_array_append(batch, json_array_get(entries, done++));
        error = peer_call(job->replica, "log.import", json_pack("{s:o}", "entries", batch), &result,
                          problem);
        full = member_flag(result, "full");
        json_decref(result);
    }
    return error;
}

static int copy_log(const struct replication *job, const struct replication_end *end,
                    struct problem *problem)
{
    json_t *answer = NULL, *entries = json_array();
    bool diverged = false;
    int error = peer_call(job->replica, "log.ends", NULL, &answer, problem);
    json_t *ends = json_object_get(answer, "ends");
    if (!error)
        error = fetch(job, ends, entries, &diverged, problem);
    if (!error && diverged) {
        job->notice(
            "warning: the replica has entries of the volume's log that the volume has not. "
            "It was altered, or replaced by an older copy; see `redoubt log` on the replica");
        if (record(job->source, "log-diverged",
                   json_pack("{s:o}", "destination", destination_of(job, end)), NULL) == 0)
            error = fetch(job, ends, entries, &diverged, problem);
    }
    if (!error)
        error = deliver(job, entries, problem);
    json_decref(entries);
    json_decref(answer);
    return error;
}

static void remark(const struct replication *job, const char *what, int error,
                   const struct problem *cause)
{
    struct problem text;
    problem_set(&text, 0, "%s: %s", what,
                error == -ENOSYS ? "the far end runs an older Redoubt" : cause->text);
    job->notice(text.text);
}

void log_replication(const struct replication *job, const struct replication_end *end)
{
    const bool pulls = end->source->via || address_is_ssh(end->source->address) || job->from_bucket;
    const bool link_lost = end->error == -ECONNRESET || end->error == -ETIMEDOUT;
    const bool finished = member_flag(end->report, "finished");
    struct problem problem = {""};
    if (end->error == -EINTR || job->dry_run)
        return;

    int error = job->source && !(pulls && link_lost)
                    ? record(job->source, "replication", describe_run(job, end), &problem)
                    : -ENOTCONN;
    /* A backup host that cannot write its source's log keeps the entry itself. */
    if (error && pulls) {
        struct peer *replica = job->replica;
        if (replica || peer_open(end->replica, &replica, NULL) == 0)
            error = record(replica, "replication", describe_run(job, end), &problem);
        if (!job->replica)
            (void)peer_close(replica, NULL);
    }
    if (error && finished && !(job->from_bucket && job->to_bucket))
        remark(job, "the log has no entry for this", error, &problem);
    /* Only then is the destination known to be this volume's replica. */
    if (finished && !link_lost && !job->from_bucket && !job->to_bucket &&
        (error = copy_log(job, end, &problem)))
        remark(job, "the log did not reach the replica", error, &problem);
}
