/* SPDX-License-Identifier: BSD-3-Clause */
/* The operations behind `scrub --repair-from`: naming what is lost, finding it, putting it back. */
#include "ops/replication.h"

#include "common/bytes.h"
#include "common/hex.h"

#include <errno.h>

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

int find_reported_version(struct call *call, const char *kind, const char *name,
                          struct version_info *info)
{
    enum version_kind which = strcmp(kind, "snapshot") == 0   ? VERSION_SNAPSHOT
                              : strcmp(kind, "clone") == 0    ? VERSION_CLONE
                              : strcmp(kind, "incoming") == 0 ? VERSION_INCOMING
                                                              : VERSION_HEAD;
    return version_find(call->volume, which, name, info, call->problem);
}

static int run_replica_seal(struct call *call)
{
    const char *kind, *name;
    json_int_t block;
    struct version_info info;
    int error = call_unpack(call, "{s:s, s:s, s:I}", "kind", &kind, "name", &name, "block", &block);
    if (!error)
        error = find_reported_version(call, kind, name, &info);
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
static int run_replica_fetch(struct call *call)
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

static int run_replica_mend(struct call *call)
{
    const char *kind, *name, *text;
    json_int_t block;
    struct version_info info;
    int error = call_unpack(call, "{s:s, s:s, s:I, s:s}", "kind", &kind, "name", &name, "block",
                            &block, "data", &text);
    if (!error)
        error = find_reported_version(call, kind, name, &info);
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

/* {kind, name, block} -> {lost, level, block, digest} of the lost or empty part or the leaf there
 */
static int run_replica_lost_part(struct call *call)
{
    const char *kind, *name;
    json_int_t block;
    struct version_info info;
    struct map_part part;
    int error = call_unpack(call, "{s:s, s:s, s:I}", "kind", &kind, "name", &name, "block", &block);
    if (!error)
        error = find_reported_version(call, kind, name, &info);
    if (error)
        return error;
    const int lost = volume_map_part(call->volume, info.id, 0, (uint64_t)block, &part);
    if (lost < 0)
        return problem_set(call->problem, lost, "cannot read the map: %s", error_text(lost));
    return call_reply(call, "{s:b, s:I, s:I, s:o}", "lost", lost, "level", (json_int_t)part.level,
                      "block", (json_int_t)part.first_block, "digest",
                      hex_string(part.digest, HASH_BYTES));
}

static bool has_part(struct volume *volume, const struct version_info *info,
                     const struct map_part *wanted)
{
    struct map_part part;
    return info->kind == VERSION_SNAPSHOT &&
           volume_map_part(volume, info->id, wanted->level, wanted->first_block, &part) == 0 &&
           hash_equal(part.digest, wanted->digest);
}

int find_part(struct call *call, const char *name, const struct map_part *part,
              struct version_id *snapshot)
{
    struct version_info info;
    bool found = version_find(call->volume, VERSION_SNAPSHOT, name, &info, NULL) == 0 &&
                 has_part(call->volume, &info, part);
    for (uint32_t cursor = 0; !found && version_next(call->volume, &cursor, &info) == 0;) {
        if (call_cancelled(call))
            return -EINTR;
        found = has_part(call->volume, &info, part);
    }
    if (!found)
        return problem_set(call->problem, -ENOMSG, "no snapshot there has that part of the map");
    *snapshot = info.id;
    return 0;
}

const struct operation repair_operations[] = {
    {"replica.fetch", ROLES_PEER, 0, run_replica_fetch},
    {"replica.seal", 0, 0, run_replica_seal},
    {"replica.mend", 0, NEEDS_WRITABLE_IO | NEEDS_KEY_IF_GIVEN, run_replica_mend},
    {"replica.lost_part", 0, NEEDS_KEY_IF_GIVEN, run_replica_lost_part},
    {0},
};
