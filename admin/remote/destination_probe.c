/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/destination_probe.h"

#include "admin/remote/bookkeeping.h"
#include "admin/remote/inventory.h"
#include "admin/remote/new_replica.h"
#include "common/escape.h"
#include "common/members.h"

#include <errno.h>

static int check_contents(struct peer *peer, const json_t *place, const char *volume_id,
                          struct problem *problem)
{
    struct inventory found = {0};
    int error = inventory_load_newest(peer, 1, &found, problem);
    /* Only a file has a mount point. Whether a device is blank shows when it is formatted. */
    if (error == -EWOULDBLOCK || (may_be_vacant(error) && !*member_text(place, "mount")))
        error = 0;
    else if (!error && !member_flag(found.summary, "replica"))
        error = problem_set(problem, -EROFS,
                            "it is a primary, not a replica: name another place, or run `redoubt "
                            "demote` on it");
    else if (!error && *volume_id && strcmp(volume_id, inventory_text(&found, "id")) != 0)
        error = problem_set(problem, -EXDEV,
                            "it belongs to another volume: each needs a replica of its own");
    inventory_free(&found);
    return error;
}

static int check_place(const struct replication *job, const json_t *volume, struct problem *problem)
{
    struct peer *peer = job->replica;
    json_t *place = NULL;
    int error = peer_call(peer, "replica.place",
                          json_pack("{s:I}", "size", (json_int_t)member_number(volume, "size")),
                          &place, problem);
    if (error == -ENOSYS) /* an earlier release, or no receiver */
        error = 0;
    if (*member_text(place, "fault")) {
        error = problem_set(problem, -EINVAL, "%s", member_text(place, "fault"));
        text_make_printable(problem->text);
    }
    if (!error && !member_flag(place, "vacant"))
        error = check_contents(peer, place, member_text(volume, "id"), problem);
    /* Only the volume knows whether a bucket that is in use was meant to have no locks. */
    if (!error && job->to_bucket && (job->source || member_flag(place, "vacant")))
        error = peer_call(peer, "bucket.prove", NULL, NULL, problem);
    json_decref(place);
    return error;
}

int destination_probe(const struct replication *job, struct problem *problem)
{
    json_t *volume = NULL, *facts = json_object();
    int error = 0;
    if (job->source && peer_call(job->source, "status", NULL, &volume, problem) == 0)
        error = bookkeeping_begin(job, facts, problem);
    if (!error)
        error = check_place(job, volume, problem);
    json_decref(volume);
    json_decref(facts);
    return error;
}
