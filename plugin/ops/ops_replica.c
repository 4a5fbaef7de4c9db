/* SPDX-License-Identifier: BSD-3-Clause */
/* Replication: what each side tells the other. */
#include "ops/replication.h"

#include "common/hex.h"
#include "stream/receive.h"
#include "volume/describe.h"
#include "volume/lineage.h"

#include <errno.h>
#include <stdlib.h>

json_t *fingerprint_of(const struct snapshot_record *record)
{
    uint8_t encoded[SNAPSHOT_RECORD_BYTES], hash[HASH_BYTES];
    snapshot_record_encode(record, encoded);
    hash_labelled("redoubt snapshot fingerprint", encoded, sizeof encoded, hash);
    return hex_string(hash, FINGERPRINT_BYTES);
}

static int emit_snapshots(struct call *call, const struct version_id *ids, size_t count)
{
    struct volume_status status;
    volume_status(call->volume, &status);
    uint32_t *place_of_slot = calloc(VERSIONS_MAX, sizeof *place_of_slot);
    int error = place_of_slot ? 0 : -ENOMEM;
    uint32_t emitted = 0;
    for (size_t i = 0; !error && i < count; i++) {
        struct version_info info, ancestor;
        if (version_describe(call->volume, ids[i], &info) != 0 || info.kind != VERSION_SNAPSHOT)
            continue;
        json_int_t parent = visible_ancestor(call->volume, &info, &ancestor) == 0
                                ? place_of_slot[ancestor.id.slot % VERSIONS_MAX]
                                : 0;
        place_of_slot[info.id.slot % VERSIONS_MAX] = ++emitted;
        error = call_emit(
            call, json_pack("[s, o, I, b, I, I]", info.record.name, fingerprint_of(&info.record),
                            parent, info.locked_until_ms > status.clock_ms,
                            (json_int_t)info.record.wall_ms, (json_int_t)info.record.size));
    }
    free(place_of_slot);
    return error;
}

static int emit_all(struct call *call)
{
    struct version_id *ids = NULL;
    size_t count = 0;
    const int error = list_versions(call->volume, VERSION_SNAPSHOT, &ids, &count)
                          ?: emit_snapshots(call, ids, count);
    free(ids);
    return error;
}

static int emit_newest(struct call *call, size_t most, bool *partial)
{
    struct version_id ids[LIST_PART_MAX + 1];
    const size_t count = snapshots_newest(call->volume, ids, most + 1);
    *partial = count > most;
    return emit_snapshots(call, ids + *partial, count - *partial);
}

static int emit_named(struct call *call, const json_t *names)
{
    struct version_id ids[LIST_PART_MAX];
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        struct version_info info;
        const int error = name && !version_name_fault(name)
                              ? version_find(call->volume, VERSION_SNAPSHOT, name, &info, NULL)
                              : -EINVAL;
        if (!error)
            ids[count++] = info.id;
        else if (error != -ENOENT)
            return error;
    }
    return emit_snapshots(call, ids, count);
}

static int emit_asked(struct call *call, bool *partial)
{
    json_int_t newest = 0;
    json_t *names = NULL;
    int error = call_unpack(call, "{s?I, s?o}", "newest", &newest, "names", &names);
    if (error)
        return error;
    if (newest > LIST_PART_MAX || json_array_size(names) > LIST_PART_MAX ||
        (names && (newest || !json_is_array(names))))
        return problem_set(call->problem, -EINVAL,
                           "ask for up to %d snapshots, either by `newest` or by a list of `names`",
                           LIST_PART_MAX);
    *partial = names != NULL;
    error = names    ? emit_named(call, names)
            : newest ? emit_newest(call, (size_t)newest, partial)
                     : emit_all(call);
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
    bool has_base = visible_ancestor(volume, &incoming, &base) == 0;
    return json_pack("{s:o, s:o*, s:I}", "snapshot", fingerprint_of(&incoming.record), "base",
                     has_base ? fingerprint_of(&base.record) : NULL, "cursor", (json_int_t)cursor);
}

/* Items are [name, fingerprint, parent, locked, time, size], oldest first: terse, for slow links.
 */
static int run_list(struct call *call)
{
    struct volume_status status;
    volume_status(call->volume, &status);
    bool partial = false;
    int error = emit_asked(call, &partial)
                    ?: call_reply(call, "{s:b}", "partial", partial)
                    ?: reply_replica_keys(call);
    if (error)
        return error;
    return call_reply(
        call, "{s:o, s:b, s:I, s:o*, s:I}", "id", hex_string(status.id, sizeof status.id),
        "replica", status.replica, "created_ms", (json_int_t)status.created_wall_ms, "incoming",
        describe_incoming(call->volume), "damage", (json_int_t)status.scrub_damage_count);
}

const struct operation replica_operations[] = {
    {"replica.list", ROLES_PEER, 0, run_list},
    {0},
};
