/* SPDX-License-Identifier: BSD-3-Clause */
/* Looks into a bucket's snapshots, and fetches only the blocks that are asked for. */
#include "admin/remote/s3/bucket_state.h"

#include "common/bytes.h"
#include "common/hex.h"
#include "common/members.h"
#include "common/units.h"
#include "store/api/excerpt.h"
#include "volume/describe.h"

#include <errno.h>

#define SEARCHED_IN_A_ROW 16U

/* Each look costs requests, so the further back, the more snapshots are passed over. */
int bucket_search(struct bucket_call *call, snapshot_test *test, void *context,
                  const struct shelved **found)
{
    struct bucket *bucket = call->bucket;
    struct shelved *entry = NULL;
    int outcome = shelf_open(bucket, call->problem);
    if (outcome)
        return outcome;
    outcome = shelf_find(bucket, member_text(call->arguments, "name"), &entry, call->problem)
                  ?: test(bucket, entry, context, call->problem);
    for (unsigned back = 1;
         (!outcome || outcome == -ENOENT || outcome == -EBADMSG) && back <= bucket->shelf->len;
         back += 1 + back / SEARCHED_IN_A_ROW) {
        entry = bucket->shelf->pdata[bucket->shelf->len - back];
        outcome = shelf_read_one(bucket, entry, call->problem);
        if (!outcome && entry->state == ROOT_SOUND)
            outcome = test(bucket, entry, context, call->problem);
    }
    *found = entry;
    if (outcome > 0)
        return 0;
    if (outcome && outcome != -ENOENT && outcome != -EBADMSG)
        return outcome;
    return problem_set(call->problem, -ENOMSG, "no snapshot in the bucket was found to have it");
}

struct sought_block {
    uint64_t block;
    struct seal seal;
    uint8_t data[BLOCK_BYTES];
};

static int has_block(struct bucket *bucket, const struct shelved *entry, void *context,
                     struct problem *problem)
{
    struct sought_block *sought = context;
    struct bucket_node leaf;
    struct seal seal;
    const int error =
        bucket_map_find(bucket->map, &entry->head.top, 0, sought->block, NULL, &leaf, problem);
    const struct pack_place place =
        bucket_leaf_get(&leaf, bucket_node_entry(0, sought->block), &seal);
    if (error || seal_is_hole(&seal) || !seal_equal(&seal, &sought->seal))
        return error;
    return pack_read_one(bucket->packs, (struct pack_piece){place, seal.length, sought->data},
                         problem)
               ?: hash_checksum(sought->data, seal.length) == seal.checksum;
}

int bucket_run_fetch(struct bucket_call *call)
{
    struct sought_block sought = {.block = member_number(call->arguments, "block")};
    uint8_t encoded[SEAL_BYTES];
    const struct shelved *entry;
    if (!hex_decode(member_text(call->arguments, "seal"), encoded, sizeof encoded))
        return problem_set(call->problem, -EINVAL, "that is not a seal");
    seal_decode(encoded, &sought.seal);
    const int error = bucket_search(call, has_block, &sought, &entry);
    if (!error)
        json_object_set_new(call->result, "data", hex_string(sought.data, sought.seal.length));
    return error == -ENOMSG ? 0 : error;
}

static int read_excerpt(struct bucket *bucket, const struct shelved *entry, uint64_t block,
                        unsigned count, struct excerpt *excerpt, size_t *length,
                        struct problem *problem)
{
    struct bucket_node node;
    snapshot_record_encode(&entry->record, excerpt->record);
    int error = bucket_map_read(bucket->map, &entry->head.top, MAP_HEIGHT, &node, problem);
    for (unsigned level = MAP_HEIGHT; !error && level > 0; level--) {
        memcpy(excerpt->nodes[MAP_HEIGHT - level], node.bytes, sizeof *excerpt->nodes);
        error = bucket_map_step(bucket->map, &node, level, block, &node, problem);
    }
    if (error)
        return error;
    memcpy(excerpt->seals, node.bytes, sizeof excerpt->seals);

    g_autoptr(GArray) pieces = g_array_new(false, false, sizeof(struct pack_piece));
    size_t used = 0;
    for (unsigned i = 0; i < count; i++) {
        struct seal seal;
        struct pack_piece piece = {bucket_leaf_get(&node, bucket_node_entry(0, block + i), &seal),
                                   .into = excerpt->data + used};
        used += piece.length = seal.length;
        if (piece.length)
            g_array_append_val(pieces, piece);
    }
    *length = EXCERPT_BYTES_MIN + used;
    return pack_read(bucket->packs, pieces, problem);
}

int bucket_run_excerpt(struct bucket_call *call)
{
    const uint64_t block = member_number(call->arguments, "block");
    const uint64_t count = member_number(call->arguments, "count");
    g_autofree struct excerpt *excerpt = zeroed(sizeof *excerpt);
    struct shelved *entry;
    size_t length = 0;
    if (!excerpt_range_is_valid(block, count))
        return problem_set(call->problem, -EINVAL, "an excerpt lies within one leaf of the map");
    return shelf_find(call->bucket, member_text(call->arguments, "name"), &entry, call->problem)
               ?: read_excerpt(call->bucket, entry, block, (unsigned)count, excerpt, &length,
                               call->problem)
               ?: bucket_write(call, excerpt, length);
}

struct plain_excerpt {
    struct excerpt excerpt;
    uint8_t plain[LEAF_BLOCKS * BLOCK_BYTES];
};

static int read_in_leaf(struct bucket_call *call, const struct shelved *entry, uint64_t offset,
                        uint64_t length, struct plain_excerpt *room)
{
    const uint64_t block = offset / BLOCK_BYTES, within = offset % BLOCK_BYTES;
    const unsigned count = (unsigned)divide_up(within + length, BLOCK_BYTES);
    struct snapshot_record record;
    size_t bytes = 0;
    const int error =
        read_excerpt(call->bucket, entry, block, count, &room->excerpt, &bytes, call->problem);
    if (error)
        return error;
    if (excerpt_open(&room->excerpt, bytes, call->bucket->keyring, block, count, &record,
                     room->plain) != 0)
        return problem_set(call->problem, -EIO, "a block of '%s' is damaged in the bucket",
                           entry->record.name);
    return bucket_write(call, room->plain + within, length);
}

int bucket_run_read(struct bucket_call *call)
{
    const uint64_t leaf_bytes = LEAF_BLOCKS * BLOCK_BYTES;
    uint64_t offset = member_number(call->arguments, "offset");
    uint64_t length = member_number(call->arguments, "length");
    struct shelved *entry;
    int error = bucket_unlock(call->bucket, KEY_NEEDED, call->problem)
                    ?: shelf_find(call->bucket, member_text(call->arguments, "name"), &entry,
                                  call->problem);
    if (error)
        return error;
    if (offset > entry->record.size || length > entry->record.size - offset)
        return problem_set(call->problem, -EINVAL, "that lies past the snapshot's end");
    g_autofree struct plain_excerpt *room = zeroed(sizeof *room);
    for (uint64_t part; !error && length > 0; offset += part, length -= part) {
        part = min_u64(length, leaf_bytes - offset % leaf_bytes);
        error = read_in_leaf(call, entry, offset, part, room);
    }
    explicit_bzero(room->plain, sizeof room->plain);
    return error;
}

static json_t *describe_snapshot(const struct shelved *entry, const struct shelved *parent,
                                 unsigned generation, int64_t now_ms)
{
    const uint64_t mapped_bytes = entry->head.blocks * BLOCK_BYTES;
    const int64_t locked_ms = MAX(entry->locked_until_ms - now_ms, 0);
    return json_pack(
        "{s:o, s:o?, s:s, s:I, s:I, s:I, s:I, s:I, s:n, s:n, s:s, s:I, s:b, s:I, s:s?, s:b, s:s, "
        "s:s, s:s}",
        "name", describe_text(entry->record.name), "parent",
        parent ? describe_text(parent->record.name) : NULL, "time",
        format_time(entry->record.wall_ms).text, "time_ms", (json_int_t)entry->record.wall_ms,
        "size", (json_int_t)entry->record.size, "generation", (json_int_t)generation,
        "changed_bytes", (json_int_t)entry->head.added_bytes, "mapped_bytes",
        (json_int_t)mapped_bytes, "stored_bytes", "ciphers", "id", format_id(entry->record.id).text,
        "age_ms", (json_int_t)MAX(now_ms - entry->object->arrived_ms, 0), "locked", locked_ms > 0,
        "lock_remaining_ms", (json_int_t)locked_ms, "locked_until",
        locked_ms ? format_time(entry->locked_until_ms).text : NULL, "held", false, "origin",
        "received", "verdict", "none", "validation", "none");
}

int bucket_run_snapshots(struct bucket_call *call)
{
    const int error = bucket_unlock(call->bucket, KEY_IF_GIVEN, call->problem);
    if (error)
        return error;
    g_autoptr(GPtrArray) sound = shelf_in_order(call->bucket);
    for (unsigned i = 0; i < sound->len; i++) {
        const unsigned parent = shelf_parent(sound, i);
        bucket_emit(call,
                    describe_snapshot(sound->pdata[i], parent ? sound->pdata[parent - 1] : NULL,
                                      i + 1, s3_now(call->bucket->s3)));
    }
    return 0;
}

/* As a volume's watch.history, with places in the list for generations. */
int bucket_run_history(struct bucket_call *call)
{
    const int error = bucket_unlock(call->bucket, KEY_NEEDED, call->problem);
    if (error)
        return error;
    g_autoptr(GPtrArray) sound = shelf_in_order(call->bucket);
    for (unsigned i = 0; i < sound->len; i++) {
        const struct shelved *entry = sound->pdata[i];
        bucket_emit(call,
                    json_pack("[s, i, I, i, i, I, b, i, i, i, I, i]", entry->record.name, i + 1,
                              (json_int_t)entry->record.wall_ms, 0, 0,
                              (json_int_t)entry->head.added_bytes, false, ORIGIN_RECEIVED, 0, 0,
                              (json_int_t)entry->record.size, shelf_parent(sound, i) ?: i));
    }
    json_object_set_new(call->result, "end", json_integer(sound->len));
    return 0;
}
