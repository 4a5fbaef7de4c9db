/* SPDX-License-Identifier: BSD-3-Clause */
/* Replication: what each side tells the other, and the mending of blocks from a replica. */
#include "control/replica.h"

#include "common/hex.h"
#include "control/describe.h"
#include "store/bytes.h"
#include "walk/changes.h"
#include "walk/receive.h"

#include <errno.h>
#include <stdlib.h>

json_t *fingerprint_of(const struct snapshot_record *record)
{
    uint8_t encoded[SNAPSHOT_RECORD_BYTES], hash[HASH_BYTES];
    snapshot_record_encode(record, encoded);
    hash_labelled("redoubt snapshot fingerprint", encoded, sizeof encoded, hash);
    return hex_string(hash, FINGERPRINT_BYTES);
}

static int emit_snapshots(struct call *call, uint64_t clock_ms)
{
    struct version_id *ids = NULL;
    size_t count = 0;
    uint32_t *place_of_slot = calloc(VERSIONS_MAX, sizeof *place_of_slot);
    int error =
        place_of_slot ? list_versions(call->volume, VERSION_SNAPSHOT, &ids, &count) : -ENOMEM;
    uint32_t emitted = 0;
    for (size_t i = 0; !error && i < count; i++) {
        struct version_info info, ancestor;
        if (version_describe(call->volume, ids[i], &info) != 0 || info.kind != VERSION_SNAPSHOT)
            continue;
        json_int_t parent = visible_ancestor(call->volume, &info, &ancestor)
                                ? place_of_slot[ancestor.id.slot % VERSIONS_MAX]
                                : 0;
        place_of_slot[info.id.slot % VERSIONS_MAX] = ++emitted;
        error = call_emit(
            call, json_pack("[s, o, I, b, I, I]", info.record.name, fingerprint_of(&info.record),
                            parent, info.locked_until_ms > clock_ms,
                            (json_int_t)info.record.wall_ms, (json_int_t)info.record.size));
    }
    free(ids);
    free(place_of_slot);
    if (error)
        return problem_set(call->problem, error, "cannot list the snapshots: %s",
                           error_text(error));
    return 0;
}

/* NULL unless a snapshot has partly arrived and can be resumed. */
static json_t *describe_incoming(struct volume *volume)
{
    struct version_info incoming, base;
    uint64_t cursor;
    if (version_find(volume, VERSION_INCOMING, NULL, &incoming, NULL) != 0 ||
        incoming_cursor(volume, incoming.id, &cursor) != 0)
        return NULL;
    bool has_base = visible_ancestor(volume, &incoming, &base);
    return json_pack("{s:o, s:o*, s:I}", "snapshot", fingerprint_of(&incoming.record), "base",
                     has_base ? fingerprint_of(&base.record) : NULL, "cursor", (json_int_t)cursor);
}

/* Items are [name, fingerprint, parent, locked, time, size], oldest first: terse, for slow links.
 */
static int run_list(struct call *call)
{
    struct volume_status status;
    struct keyslots keyslots;
    volume_status(call->volume, &status);
    volume_get_keyslots(call->volume, &keyslots);
    int error = emit_snapshots(call, status.clock_ms);
    if (error)
        return error;
    return call_reply(
        call, "{s:o, s:b, s:I, s:o, s:o*}", "id", hex_string(status.id, sizeof status.id),
        "replica", status.replica, "created_ms", (json_int_t)status.created_wall_ms, "keyslots",
        hex_string(&keyslots, sizeof keyslots), "incoming", describe_incoming(call->volume));
}

/* Carries a change of passphrase that no new snapshot has. Snapshots keep the slots they have. */
static int run_keyslots(struct call *call)
{
    const char *text;
    struct keyslots keyslots;
    int error = call_unpack(call, "{s:s}", "keyslots", &text);
    if (error)
        return error;
    if (!hex_decode(text, &keyslots, sizeof keyslots) || !keyslots_usable(&keyslots))
        return problem_set(call->problem, -EINVAL, "none of the sender's key slots is usable");

    served_lock_changes(call->served);
    error = replica_check(call->volume, NULL, call->problem);
    if (!error)
        error = volume_set_keyslots(call->volume, &keyslots, call->problem);
    served_unlock_changes(call->served);
    return error;
}

/* From the map alone, which is how a damaged block can still be named. A hole if there is none. */
static struct seal seal_at(struct volume *volume, struct version_id version, uint64_t block)
{
    struct leaf_pair leaves;
    uint64_t cursor = block;
    if (volume_next_difference(volume, (struct version_id){0}, version, &cursor, &leaves) != 1 ||
        leaves.first_block > block)
        return (struct seal){0};
    return leaves.new[block - leaves.first_block].seal;
}

static int find_version(struct call *call, const char *kind, const char *name,
                        struct version_info *info)
{
    enum version_kind which = strcmp(kind, "snapshot") == 0 ? VERSION_SNAPSHOT
                              : strcmp(kind, "clone") == 0  ? VERSION_CLONE
                                                            : VERSION_HEAD;
    return version_find(call->volume, which, name, info, call->problem);
}

static int run_seal(struct call *call)
{
    const char *kind, *name;
    json_int_t block;
    struct version_info info;
    int error = call_unpack(call, "{s:s, s:s, s:I}", "kind", &kind, "name", &name, "block", &block);
    if (!error)
        error = find_version(call, kind, name, &info);
    if (error)
        return error;
    const struct seal seal = seal_at(call->volume, info.id, (uint64_t)block);
    uint8_t encoded[SEAL_BYTES];
    seal_encode(&seal, encoded);
    return call_reply(call, "{s:o}", "seal", hex_string(encoded, sizeof encoded));
}

static bool read_if_sealed_so(struct volume *volume, struct version_id version, uint64_t block,
                              const struct seal *wanted, uint8_t data[BLOCK_BYTES])
{
    struct seal seal;
    return volume_read_sealed(volume, version, block, 1, &seal, data) == 0 &&
           !seal_is_hole(&seal) && seal_equal(&seal, wanted);
}

/* Any snapshot with the same seal has the same ciphertext. `name` is merely the likeliest. */
static int run_fetch(struct call *call)
{
    const char *text, *name;
    json_int_t block;
    uint8_t encoded[SEAL_BYTES], data[BLOCK_BYTES];
    int error = call_unpack(call, "{s:I, s:s, s:s}", "block", &block, "seal", &text, "name", &name);
    if (!error)
        error = check_reader(call);
    if (error)
        return error;
    if (!hex_decode(text, encoded, sizeof encoded))
        return problem_set(call->problem, -EINVAL, "that is not a seal");
    struct seal wanted;
    seal_decode(encoded, &wanted);

    struct version_info info;
    bool found = version_find(call->volume, VERSION_SNAPSHOT, name, &info, NULL) == 0 &&
                 read_if_sealed_so(call->volume, info.id, (uint64_t)block, &wanted, data);
    for (uint32_t cursor = 0; !found && version_next(call->volume, &cursor, &info) == 0;) {
        if (call_cancelled(call))
            return -EINTR;
        found = info.kind == VERSION_SNAPSHOT &&
                read_if_sealed_so(call->volume, info.id, (uint64_t)block, &wanted, data);
    }
    return found ? call_reply(call, "{s:o}", "data", hex_string(data, wanted.length)) : 0;
}

static int run_mend(struct call *call)
{
    const char *kind, *name, *text;
    json_int_t block;
    struct version_info info;
    int error = call_unpack(call, "{s:s, s:s, s:I, s:s}", "kind", &kind, "name", &name, "block",
                            &block, "data", &text);
    if (!error)
        error = find_version(call, kind, name, &info);
    if (error)
        return error;

    uint8_t data[BLOCK_BYTES];
    size_t length = min_u64(strlen(text) / 2, sizeof data);
    error = hex_decode(text, data, length)
                ? volume_repair_block(call->volume, info.id, (uint64_t)block, data, length)
                : -EBADMSG;
    if (error && error != -EBADMSG)
        return problem_set(call->problem, error, "cannot put a block back: %s", error_text(error));
    return call_reply(call, "{s:b}", "mended", !error);
}

/* Its needs do the work: it succeeds if the key is loaded, or can be. */
static int run_unlocked(struct call *call)
{
    return call_unpack(call, "{}");
}

#define ROLES_PEER (ROLE_RECEIVER | ROLE_SENDER)

const struct operation replica_operations[] = {
    {"replica.list", ROLES_PEER, 0, run_list},
    {"replica.send", ROLES_PEER, NEEDS_STREAM, run_replica_send},
    {"replica.measure", ROLE_SENDER, 0, run_replica_measure},
    {"replica.fetch", ROLES_PEER, 0, run_fetch},
    {"replica.hold", ROLE_SENDER, NEEDS_KEY_IF_GIVEN, run_replica_hold},
    /* The same for a source that is itself a replica, and so can change without its key. */
    {"replica.hold_keyless", ROLE_SENDER, NEEDS_WRITE, run_replica_hold},
    {"replica.receive", ROLE_RECEIVER, NEEDS_WRITE | NEEDS_STREAM, run_replica_receive},
    {"replica.keyslots", ROLE_RECEIVER, NEEDS_WRITE, run_keyslots},
    {"replica.lock", ROLE_RECEIVER, NEEDS_WRITE, run_replica_lock},
    {"replica.release", 0, NEEDS_WRITE, run_replica_release},
    {"replica.prune", 0, NEEDS_WRITE, run_replica_prune},
    {"replica.unlocked", 0, NEEDS_KEY, run_unlocked},
    {"replica.verify", 0, NEEDS_KEY | NEEDS_STREAM, run_replica_verify},
    {"replica.seal", 0, 0, run_seal},
    {"replica.mend", 0, NEEDS_WRITABLE_IO | NEEDS_KEY_IF_GIVEN, run_mend},
    {"promote", 0, NEEDS_WRITE | NEEDS_NO_VOLUME, run_promote},
    {"demote", 0, NEEDS_WRITE, run_demote},
    {0},
};
