/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The replica sends its newest snapshot whole, and each older one as its difference from one that
 * has been checked, so that a shared block crosses the link about once.
 */
#include "admin/remote/replicate.h"

#include "admin/remote/bookkeeping.h"
#include "admin/remote/inventory.h"
#include "admin/remote/stream_pipe.h"

#include <errno.h>
#include <string.h>

struct replica_check {
    const struct replication *job;
    struct problem *problem;
    json_t *snapshots;
    json_int_t bytes;
    unsigned forged;
    /* Only a base that the source has too lets it tell that nothing was left out. */
    const struct listed *last_checked, *last_common;
};

static int check_one(struct replica_check *audit, const struct listed *snapshot, const char **state)
{
    const struct listed *base = snapshot->common ? audit->last_common : audit->last_checked;
    struct transfer_end from = {
        .peer = audit->job->replica,
        .operation = "replica.send",
        .arguments = json_pack("{s:s, s:s*, s:I}", "name", snapshot->name, "base",
                               base ? base->name : NULL, "rate", (json_int_t)audit->job->rate),
    };
    if (audit->job->to_bucket) /* where a forgery can bear a genuine snapshot's name */
        json_object_update_new(from.arguments,
                               json_pack("{s:s, s:s*}", "fingerprint", snapshot->fingerprint,
                                         "base_fingerprint", base ? base->fingerprint : NULL));
    struct transfer_end to = {
        .peer = audit->job->source,
        .operation = "replica.verify",
        .arguments = json_pack("{s:s, s:s*}", "snapshot", snapshot->fingerprint, "base",
                               base ? base->fingerprint : NULL),
    };
    int error = stream_pipe_run(&from, &to, audit->problem);
    if (error) {
        *state = to.error == -EKEYREJECTED ? "forged" : error == -EBADMSG ? "damaged" : NULL;
        return to.error == -EKEYREJECTED ? 0 : error;
    }
    *state = json_is_true(json_object_get(to.result, "compared")) ? "identical" : "authentic";
    audit->bytes += json_integer_value(json_object_get(to.result, "bytes"));
    json_decref(from.result);
    json_decref(to.result);
    audit->last_checked = snapshot;
    if (snapshot->common)
        audit->last_common = snapshot;
    return 0;
}

static int check_all(struct replica_check *audit, const struct inventory *replica)
{
    for (size_t i = replica->count; i-- > 0;) {
        const struct listed *snapshot = &replica->snapshots[i];
        /* Across a branch, equal seals may be separate copies on the replica's disk. */
        if (i + 1 < replica->count && inventory_parent(replica, snapshot + 1) != snapshot)
            audit->last_checked = audit->last_common = NULL;

        const char *state;
        int error = check_one(audit, snapshot, &state);
        if (state)
            json_array_append_new(audit->snapshots,
                                  json_pack("{s:s, s:s}", "name", snapshot->name, "state", state));
        if (error == -EBADMSG) {
            const struct problem cause = *audit->problem;
            return problem_set(audit->problem, error,
                               "the replica's copy of '%s' is damaged, and older snapshots were "
                               "not checked: %s. Repair it there with 'redoubt scrub "
                               "--repair-from', or make a new replica",
                               snapshot->name, cause.text);
        }
        if (error)
            return error;
        audit->forged += strcmp(state, "forged") == 0;
    }
    if (audit->forged)
        return problem_set(
            audit->problem, -EBADMSG,
            "%u of the replica's snapshots were not made with this volume's key, or "
            "with one that had been retired: delete them there, and find out who sent them",
            audit->forged);
    return 0;
}

int replica_verify(const struct replication *replication, json_t *report, struct problem *problem)
{
    struct inventory source = {0}, replica = {0};
    struct replica_check audit = {replication, problem, .snapshots = json_array()};
    int error = inventory_load(replication->source, &source, problem)
                    ?: inventory_load(replication->replica, &replica, problem)
                    ?: inventory_compare(&replica, &source, problem);
    if (!error)
        error = check_all(&audit, &replica);
    if (!error)
        bookkeeping_verified(replication);
    json_object_set_new(report, "verified",
                        json_pack("{s:b, s:I, s:o}", "ok", !error, "bytes", audit.bytes,
                                  "snapshots", audit.snapshots));
    inventory_free(&source);
    inventory_free(&replica);
    return error;
}
