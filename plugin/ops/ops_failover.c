/* SPDX-License-Identifier: BSD-3-Clause */
/* Making a replica the primary, and a primary a replica. */
#include "ops/replication.h"

#include "common/units.h"
#include "ops/destinations.h"
#include "ops/recording.h"
#include "ops/restore_tests.h"
#include "store/api/check.h"
#include "store/api/rotation.h"
#include "stream/receive.h"
#include "stream/snapshot_verify.h"
#include "volume/describe.h"
#include "volume/promotion_keys.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct promotion {
    struct call *call;
    const char *name;
    int accept_damage, accept_keys;
    struct version_info snapshot;
    struct promotion_keys keys;
    struct keyring *loaded; /* before, if any was */
    uint64_t audited_bytes;
};

static int find_key(struct volume *volume, struct promotion *promotion)
{
    struct call *call = promotion->call;
    if (replica_check(volume, NULL, NULL) != 0)
        return problem_set(call->problem, -EALREADY,
                           "the volume is a primary already: to go back to a snapshot, use "
                           "'redoubt rollback'");
    if (volume_keyring(volume) && keyring_copy(volume_keyring(volume), 0, &promotion->loaded) != 0)
        return problem_set(call->problem, -ENOMEM, "out of memory");
    return version_find(volume, VERSION_SNAPSHOT, promotion->name, &promotion->snapshot,
                        call->problem)
               ?: promotion_keys_make(volume, &promotion->snapshot, call->secrets[0],
                                      promotion->accept_keys, &promotion->keys, call->problem);
}

static bool report_audit(void *context, uint64_t bytes)
{
    struct promotion *promotion = context;
    promotion->audited_bytes += bytes;
    return call_progress(promotion->call, "checking the map", promotion->audited_bytes, 0);
}

/* Nothing vouches for a replica's bitmap, and a wrong one would let writes land on history. */
static int rebuild_bitmap(struct volume *volume, struct promotion *promotion)
{
    struct problem *problem = promotion->call->problem;
    struct store_check *check;
    int error = store_check_begin(volume, &check, problem);
    if (error)
        return error;
    const struct check_visitor visitor = {.context = promotion, .progress = report_audit};
    struct bitmap_findings audit;
    error = store_check_bitmap(check, true, &visitor, &audit);
    store_check_end(check);
    if (error && error != -ELOOP)
        return problem_set(problem, error, "cannot check the replica's free space: %s",
                           error_text(error));
    if (error || audit.doubled_bytes || (audit.unmarked_bytes && !audit.repaired))
        return problem_set(problem, -EBADMSG,
                           "the replica's record of its space is beyond repair. Copy the snapshot "
                           "with 'redoubt send | redoubt receive', and promote the copy");
    return 0;
}

static bool report_verifying(void *context, uint64_t done, uint64_t total)
{
    return call_progress(context, "verifying", done, total);
}

static int verify_contents(struct volume *volume, struct promotion *promotion)
{
    struct call *call = promotion->call;
    int error = snapshot_authenticate(volume, promotion->snapshot.id, call->problem);
    if (error)
        return error;

    const struct progress progress = {call, report_verifying};
    struct problem cause = {""};
    error = snapshot_verify(volume, promotion->snapshot.id, &progress, &cause);
    if (error != -EBADMSG)
        return error ? problem_set(call->problem, error, "%s", cause.text) : 0;
    if (!promotion->accept_damage)
        return problem_set(call->problem, error,
                           "%s. Nothing was promoted: choose another snapshot, or give "
                           "--accept-damage to go on with what is readable",
                           cause.text);
    call_notice(call, "%s. Damaged blocks will read as errors: 'redoubt scrub' lists them",
                cause.text);
    return 0;
}

static int take_over(struct volume *volume, struct promotion *promotion)
{
    struct call *call = promotion->call;
    int error = verify_contents(volume, promotion);
    if (!error)
        error = rebuild_bitmap(volume, promotion);
    if (!error)
        error = replica_discard_incoming(volume, call->problem);
    if (!error)
        error = move_holds(volume, HOLDER_ARRIVAL, &promotion->snapshot.id, 1, call->problem);
    if (!error) {
        open_volume_lock_changes(call->opened);
        error =
            volume_promote(volume, promotion->snapshot.id, &promotion->keys.primary, call->problem);
        open_volume_unlock_changes(call->opened);
    }
    return error;
}

static int with_volume(int (*step)(struct volume *, struct promotion *),
                       struct promotion *promotion)
{
    struct open_volume *opened = promotion->call->opened;
    struct volume *volume = open_volume_enter(opened);
    if (!volume)
        return problem_set(promotion->call->problem, -ESHUTDOWN, "the volume is being closed");
    int error = step(volume, promotion);
    open_volume_leave(opened);
    return error;
}

static int promote(struct promotion *promotion)
{
    struct call *call = promotion->call;
    int error = with_volume(find_key, promotion);
    if (error) {
        keyring_free(promotion->keys.keyring);
        keyring_free(promotion->loaded);
        return error;
    }
    error = open_volume_reopen(call->opened, promotion->keys.keyring, call->problem)
                ?: with_volume(take_over, promotion);
    if (error)
        (void)open_volume_reopen(call->opened, promotion->loaded, NULL);
    else
        keyring_free(promotion->loaded);
    if (error == -EINTR)
        return problem_set(call->problem, error,
                           "interrupted, and it is still a replica; run this again to promote it, "
                           "which checks the snapshot from the start");
    return error;
}

/* It takes the passphrase even where a key is loaded, to learn which slots the admin can open. */
static int run_promote(struct call *call)
{
    struct promotion promotion = {.call = call};
    const struct promotion_keys *keys = &promotion.keys;
    int error = call_unpack(call, "{s:s, s?b, s?b}", "name", &promotion.name, "accept_damage",
                            &promotion.accept_damage, "accept_keys", &promotion.accept_keys);
    if (!error && !call->secrets[0])
        error = problem_set(call->problem, -ENOKEY, "promoting a replica takes its passphrase");
    if (!error && !(error = claim_receiving(call))) {
        error = promote(&promotion);
        release_receiving(call);
    }
    free(keys->primary.links);
    if (error)
        return error;
    call_record(call, "promoted", json_pack("{s:s}", "snapshot", promotion.name));
    return call_reply(call, "{s:s, s:s, s:I, s:i, s:b, s:b, s:i, s:i}", "name", promotion.name,
                      "time", format_time(promotion.snapshot.record.wall_ms).text, "size",
                      (json_int_t)promotion.snapshot.record.size, "key_slots",
                      (int)keyslots_usable(&keys->primary.keyslots), "key_slots_dropped",
                      keys->slots_dropped, "rotated", keys->rotated, "snapshots_under_other_keys",
                      (int)keys->unreached, "snapshots_after_retirement", (int)keys->outlasted);
}

static int refuse_if_attached(struct call *call)
{
    struct version_info head;
    char peer[80];
    int error = version_find(call->volume, VERSION_HEAD, NULL, &head, call->problem);
    if (!error && open_volume_count_clients(call->opened, head.id, peer))
        error = problem_set(call->problem, -EBUSY,
                            "a client is attached to the volume (%s): detach it first", peer);
    return error;
}

static int run_demote(struct call *call)
{
    char fallback[64];
    (void)snprintf(fallback, sizeof fallback, "demoted-%s", format_stamp(wall_clock_ms()).text);
    struct snapshot_request last = {.name = fallback, .notes.origin = ORIGIN_DEMOTE};
    int error = call_unpack(call, "{s?s}", "name", &last.name);
    if (error)
        return error;
    if (replica_check(call->volume, NULL, NULL) == 0)
        return problem_set(call->problem, -EALREADY, "the volume is a replica already");

    open_volume_lock_changes(call->opened);
    error = refuse_if_attached(call);
    if (!error)
        error = volume_demote(call->volume, &last, call->problem);
    open_volume_unlock_changes(call->opened);
    if (!error)
        call_record(call, "demoted", NULL);

    /* Its replicas will be fed by the new primary, and would never release these. */
    unsigned released;
    if (!error)
        error = release_holds(call->volume, 0, 0, &released, call->problem)
                    ?: destinations_forget(call, 0) ?: restore_tests_clear(call);
    return error ? error : call_reply(call, "{s:s}", "name", last.name);
}

const struct operation failover_operations[] = {
    {"promote", 0, NEEDS_WRITE | NEEDS_NO_VOLUME, run_promote},
    {"demote", 0, NEEDS_WRITE, run_demote},
    {0},
};
