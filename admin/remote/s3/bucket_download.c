/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Makes a stream from two maps in a bucket. This thread walks the upper levels, and a crew fetches
 * what lies below each node of level 1. What cannot be read is named as lost.
 */
#include "admin/remote/s3/bucket_keys.h"

#include "admin/remote/s3/crew.h"
#include "common/bytes.h"
#include "common/hex.h"
#include "common/members.h"
#include "stream/stream_losses.h"

#include <errno.h>

#define DOWNLOADS_IN_FLIGHT 8U
#define PORTION_BLOCKS ((size_t)NODE_CHILDREN * LEAF_BLOCKS)
#define UNCHANGED 0 /* among the types of frame */

struct bucket_download {
    struct bucket_call *call;
    const struct shelved *snapshot;
    uint64_t start_block, end_block;
    /* A base that is stored elsewhere may be false or damaged where the snapshot is not. */
    bool by_place;
    struct crew crew;
    uint32_t sequence;
    uint64_t bytes, done_bytes, expected_bytes;
    struct losses losses;
};

/* One subtree of each map. If the base's is unknown, all of the snapshot's must be named. */
struct subtree_pair {
    struct bucket_ref new, old;
    bool old_unknown;
    uint64_t block;
};

struct portion {
    struct subtree_pair pair;
    struct bucket_ref lost[NODE_CHILDREN]; /* leaves, where they are */
    bool all_lost;
    uint8_t type[PORTION_BLOCKS];
    struct seal seals[PORTION_BLOCKS];
    struct pack_place places[PORTION_BLOCKS];
    uint8_t *data;
};

static bool differs(const struct bucket_download *download, const struct subtree_pair *pair,
                    unsigned level)
{
    return pair->block < download->end_block &&
           pair->block + map_part_blocks(level) > download->start_block &&
           (pair->old_unknown || !hash_equal(pair->new.digest, pair->old.digest) ||
            (download->by_place && !place_equal(pair->new.place, pair->old.place)));
}

static struct subtree_pair child_pair(const struct bucket_node nodes[2], bool old_unknown,
                                      const struct subtree_pair *parent, unsigned level,
                                      unsigned entry)
{
    return (struct subtree_pair){bucket_node_child(&nodes[0], entry),
                                 bucket_node_child(&nodes[1], entry), old_unknown,
                                 parent->block + entry * map_part_blocks(level - 1)};
}

static void compare_leaves(const struct bucket_download *download, struct portion *portion,
                           size_t first, const struct bucket_node leaves[2], bool old_unknown)
{
    for (unsigned i = 0; i < LEAF_BLOCKS; i++) {
        const uint64_t block = portion->pair.block + first + i;
        struct seal *seal = &portion->seals[first + i], old;
        const struct pack_place place = bucket_leaf_get(&leaves[0], i, seal);
        const struct pack_place old_place = bucket_leaf_get(&leaves[1], i, &old);
        portion->places[first + i] = place;
        if (block >= download->start_block && block < download->end_block &&
            (old_unknown || !seal_equal(seal, &old) ||
             (download->by_place && !place_equal(place, old_place))))
            portion->type[first + i] = seal_is_hole(seal) ? FRAME_HOLES : FRAME_BLOCKS;
    }
}

static int read_leaves(const struct bucket_download *download, struct portion *portion,
                       struct problem *problem)
{
    struct pack_reader *packs = download->call->bucket->packs;
    const struct subtree_pair *pair = &portion->pair;
    struct bucket_node parents[2];
    struct bucket_ref refs[NODE_CHILDREN][2] = {0};
    bool parent_sound[2], sound[NODE_CHILDREN][2], wanted[NODE_CHILDREN];
    int error = bucket_nodes_read(packs, 1, (struct bucket_ref[]){pair->new, pair->old}, 2, parents,
                                  parent_sound, problem);
    if (error || (portion->all_lost = !parent_sound[0]))
        return error;
    const bool old_unknown = pair->old_unknown || !parent_sound[1];
    for (unsigned i = 0; i < NODE_CHILDREN; i++) {
        const struct subtree_pair child = child_pair(parents, old_unknown, pair, 1, i);
        if ((wanted[i] = differs(download, &child, 0))) {
            refs[i][0] = child.new;
            refs[i][1] = child.old;
        }
    }
    g_autofree struct bucket_node *leaves = zeroed((size_t)2 * NODE_CHILDREN * sizeof *leaves);
    error = bucket_nodes_read(packs, 0, (struct bucket_ref *)refs, (size_t)2 * NODE_CHILDREN,
                              leaves, (bool *)sound, problem);
    for (size_t i = 0; !error && i < NODE_CHILDREN; i++) {
        if (wanted[i] && sound[i][0])
            compare_leaves(download, portion, i * LEAF_BLOCKS, &leaves[2 * i],
                           old_unknown || !sound[i][1]);
        else if (wanted[i])
            portion->lost[i] = refs[i][0];
    }
    return error;
}

static int fetch_portion(void *context, void *job, struct problem *problem)
{
    const struct bucket_download *download = context;
    struct portion *portion = job;
    int error = read_leaves(download, portion, problem);
    if (error)
        return error;
    g_autoptr(GArray) pieces = g_array_new(false, false, sizeof(struct pack_piece));
    size_t total = 0;
    for (size_t i = 0; i < PORTION_BLOCKS; i++)
        total += portion->type[i] == FRAME_BLOCKS ? portion->seals[i].length : 0;
    uint8_t *next = portion->data = g_malloc(total + 1);
    for (size_t i = 0; i < PORTION_BLOCKS; i++) {
        if (portion->type[i] != FRAME_BLOCKS)
            continue;
        const struct pack_piece piece = {portion->places[i], portion->seals[i].length, next};
        g_array_append_val(pieces, piece);
        next += piece.length;
    }
    error = pack_read(download->call->bucket->packs, pieces, problem);
    next = portion->data;
    for (size_t i = 0; !error && i < PORTION_BLOCKS; i++) {
        const struct seal *seal = &portion->seals[i];
        if (portion->type[i] != FRAME_BLOCKS)
            continue;
        if (hash_checksum(next, seal->length) != seal->checksum)
            portion->type[i] = FRAME_LOST_BLOCKS;
        next += seal->length;
    }
    return error;
}

static int emit(struct bucket_download *download, const struct frame *frame)
{
    uint8_t prefix[FRAME_HEAD_BYTES + LEAF_BLOCKS * SEAL_BYTES];
    const size_t length = frame_encode(frame, download->sequence++, prefix);
    losses_add(&download->losses, frame, download->snapshot->record.size);
    download->bytes += length + frame->data_bytes;
    download->done_bytes += frame->data_bytes;
    return bucket_write(download->call, prefix, length)
               ?: bucket_write(download->call, frame->data, frame->data_bytes);
}

static int emit_lost(struct bucket_download *download, const struct bucket_ref *ref, unsigned level,
                     uint64_t block)
{
    struct frame frame = {FRAME_LOST_PART, block, map_part_blocks(level),
                          .part = {.level = level, .first_block = block}};
    memcpy(frame.part.digest, ref->digest, HASH_BYTES);
    if (block >= download->start_block && block + frame.count <= download->end_block)
        return emit(download, &frame);
    return problem_set(download->call->problem, -EBADMSG,
                       "a part of the map of '%s' is damaged or missing in the bucket",
                       download->snapshot->record.name);
}

static int emit_leaf(struct bucket_download *download, const struct portion *portion, size_t first,
                     const uint8_t **data)
{
    int error = 0;
    for (size_t i = first, count; !error && i < first + LEAF_BLOCKS; i += count) {
        size_t bytes = 0;
        for (count = 0;
             i + count < first + LEAF_BLOCKS && portion->type[i + count] == portion->type[i];
             count++)
            bytes += portion->seals[i + count].length;
        if (portion->type[i] == UNCHANGED)
            continue;
        error = emit(download,
                     &(struct frame){portion->type[i], portion->pair.block + i, count,
                                     &portion->seals[i], *data,
                                     .data_bytes = portion->type[i] == FRAME_BLOCKS ? bytes : 0});
        *data += bytes;
    }
    return error;
}

static int emit_portion(void *context, void *job)
{
    struct bucket_download *download = context;
    const struct portion *portion = job;
    const struct control_options *control = &download->call->bucket->control;
    if (portion->all_lost)
        return emit_lost(download, &portion->pair.new, 1, portion->pair.block);
    const uint8_t *data = portion->data;
    int error = 0;
    for (size_t i = 0; !error && i < NODE_CHILDREN; i++)
        error =
            bucket_ref_is_empty(&portion->lost[i])
                ? emit_leaf(download, portion, i * LEAF_BLOCKS, &data)
                : emit_lost(download, &portion->lost[i], 0, portion->pair.block + i * LEAF_BLOCKS);
    if (control->progress && download->expected_bytes)
        control->progress(control->context, download->snapshot->record.name, download->done_bytes,
                          download->expected_bytes);
    return error;
}

static void release_portion(void *job)
{
    g_free(((struct portion *)job)->data);
    g_free(job);
}

static int emit_holes(struct bucket_download *download, uint64_t block, unsigned level)
{
    const uint64_t first = max_u64(block, download->start_block);
    const uint64_t end = min_u64(block + map_part_blocks(level), download->end_block);
    return crew_wait(&download->crew)
               ?: emit(download, &(struct frame){FRAME_HOLES, first, .count = end - first});
}

static int walk(struct bucket_download *download, // NOLINT(misc-no-recursion)
                const struct subtree_pair *pair, unsigned level)
{
    if (!differs(download, pair, level))
        return 0;
    if (bucket_ref_is_empty(&pair->new) && (pair->old_unknown || download->by_place))
        return emit_holes(download, pair->block, level);
    if (level == 1) {
        struct portion *portion = g_new0(struct portion, 1);
        portion->pair = *pair;
        return crew_add(&download->crew, portion);
    }
    struct bucket_node nodes[2];
    bool sound[2];
    int error = bucket_nodes_read(download->call->bucket->packs, level,
                                  (struct bucket_ref[]){pair->new, pair->old}, 2, nodes, sound,
                                  download->call->problem);
    if (!error && !sound[0])
        return crew_wait(&download->crew) ?: emit_lost(download, &pair->new, level, pair->block);
    for (unsigned i = 0; !error && i < NODE_CHILDREN; i++) {
        const struct subtree_pair child =
            child_pair(nodes, pair->old_unknown || !sound[1], pair, level, i);
        error = walk(download, &child, level - 1);
    }
    return error;
}

static int send_stream(struct bucket_download *download, const struct shelved *base)
{
    struct bucket_call *call = download->call;
    const struct control_options *control = &call->bucket->control;
    struct stream_header header = {.start_block = download->start_block,
                                   .expected_bytes = download->expected_bytes,
                                   .snapshot = download->snapshot->record,
                                   .has_base = base};
    struct subtree_pair tops = {.new = download->snapshot->head.top};
    memcpy(header.volume_id, call->bucket->volume_id, VOLUME_ID_BYTES);
    if (base) {
        header.base = base->record;
        tops.old = base->head.top;
    }
    download->crew = (struct crew){DOWNLOADS_IN_FLIGHT, fetch_portion, emit_portion,
                                   release_portion,     download,      .problem = call->problem};
    int error = header_send(call, download->snapshot, &header) ?: walk(download, &tops, MAP_HEIGHT);
    error = crew_end(&download->crew, error) ?: emit(download, &(struct frame){.type = FRAME_END});
    if (control->progress && download->expected_bytes)
        control->progress(control->context, NULL, 0, 0);
    return error;
}

static int find_one(struct bucket_call *call, const char *name_key, const char *fingerprint_key,
                    struct shelved **entry)
{
    const char *name = member_text(call->arguments, name_key);
    const char *fingerprint = member_text(call->arguments, fingerprint_key);
    const int error = shelf_find(call->bucket, name, entry, call->problem);
    if (!error && *fingerprint)
        *entry = shelf_by_fingerprint(call->bucket, fingerprint) ?: *entry;
    return error;
}

static int find_both(struct bucket_call *call, struct shelved **snapshot, struct shelved **base,
                     uint64_t *bytes)
{
    *base = NULL;
    const int error = find_one(call, "name", "fingerprint", snapshot)
                          ?: (*member_text(call->arguments, "base")
                                  ? find_one(call, "base", "base_fingerprint", base)
                                  : 0);
    if (error)
        return error;
    static const uint8_t none[HASH_BYTES];
    const struct root_head *head = &(*snapshot)->head;
    *bytes = hash_equal(head->base, *base ? (*base)->checksum : none) ? head->added_bytes
                                                                      : head->blocks * BLOCK_BYTES;
    return 0;
}

/* Exact against the base that it was stored with, and else an upper bound. */
int bucket_run_measure(struct bucket_call *call)
{
    struct shelved *snapshot, *base;
    uint64_t bytes = 0;
    const int error = find_both(call, &snapshot, &base, &bytes);
    json_object_set_new(call->result, "bytes", json_integer((json_int_t)bytes));
    return error;
}

int bucket_run_send(struct bucket_call *call)
{
    struct shelved *snapshot = NULL, *base;
    struct bucket_download download = {
        .call = call,
        .start_block = min_u64(member_number(call->arguments, "start_block"), VOLUME_BLOCKS_MAX),
        .end_block = VOLUME_BLOCKS_MAX,
        .by_place = call->bucket->control.role != ROLE_RECEIVER,
    };
    int error = find_both(call, &snapshot, &base, &download.expected_bytes);
    download.snapshot = snapshot;
    if (!error && (error = send_stream(&download, base)) == -ESTALE)
        snapshot->state = ROOT_GONE;
    json_object_update_new(call->result,
                           json_pack("{s:I, s:I, s:o}", "bytes", (json_int_t)download.bytes,
                                     "lost_bytes", (json_int_t)download.losses.bytes, "lost",
                                     describe_lost_ranges(&download.losses)));
    return error;
}

static int has_part(struct bucket *bucket, const struct shelved *entry, void *context,
                    struct problem *problem)
{
    const struct map_part *part = context;
    struct bucket_ref ref;
    struct bucket_node node;
    return bucket_map_find(bucket->map, &entry->head.top, part->level, part->first_block, &ref,
                           &node, problem)
               ?: hash_equal(ref.digest, part->digest);
}

int bucket_run_send_part(struct bucket_call *call)
{
    struct map_part part = {
        .level = (unsigned)min_u64(member_number(call->arguments, "level"), MAP_HEIGHT + 1),
        .first_block = member_number(call->arguments, "block")};
    struct bucket_download download = {.call = call, .start_block = part.first_block};
    if (!map_part_is_placed(&part) ||
        !hex_decode(member_text(call->arguments, "digest"), part.digest, HASH_BYTES))
        return problem_set(call->problem, -EINVAL, "no part of a map lies there");
    download.end_block = part.first_block + map_part_blocks(part.level);
    return bucket_search(call, has_part, &part, &download.snapshot) ?: send_stream(&download, NULL);
}
