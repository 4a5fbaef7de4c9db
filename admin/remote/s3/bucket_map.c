/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/remote/s3/bucket_map.h"

#include "common/bytes.h"

#include <errno.h>

#define CACHED_NODES 4096U

struct cached_node {
    struct bucket_ref ref;
    unsigned level;
    struct bucket_node node;
};

struct bucket_map {
    struct pack_reader *packs;
    uint64_t last_leaf, leaves_in_order;
    struct cached_node cache[CACHED_NODES];
};

static size_t portable_bytes(unsigned level)
{
    return level ? (size_t)NODE_CHILDREN * HASH_BYTES : LEAF_BLOCKS * SEAL_BYTES;
}

bool bucket_ref_is_empty(const struct bucket_ref *ref)
{
    return all_zero(ref->digest, HASH_BYTES);
}

size_t bucket_node_bytes(unsigned level)
{
    return portable_bytes(level) + (level ? NODE_CHILDREN : LEAF_BLOCKS) * PLACE_BYTES;
}

void bucket_node_digest(const struct bucket_node *node, unsigned level, uint8_t out[HASH_BYTES])
{
    uint8_t hashed[2 + sizeof node->bytes] = {1, (uint8_t)level}; /* 1 is the kind of a map */
    memcpy(hashed + 2, node->bytes, portable_bytes(level));
    if (all_zero(node->bytes, portable_bytes(level)))
        memset(out, 0, HASH_BYTES);
    else
        hash_labelled("redoubt node digest", hashed, 2 + portable_bytes(level), out);
}

unsigned bucket_node_entry(unsigned level, uint64_t block)
{
    return level ? block / map_part_blocks(level - 1) % NODE_CHILDREN : block % LEAF_BLOCKS;
}

struct bucket_ref bucket_node_child(const struct bucket_node *node, unsigned entry)
{
    struct bucket_ref ref = {
        .place = place_decode(node->bytes + portable_bytes(1) + entry * PLACE_BYTES)};
    memcpy(ref.digest, node->bytes + (size_t)entry * HASH_BYTES, HASH_BYTES);
    return ref;
}

void bucket_node_set_child(struct bucket_node *node, unsigned entry, const struct bucket_ref *ref)
{
    memcpy(node->bytes + (size_t)entry * HASH_BYTES, ref->digest, HASH_BYTES);
    place_encode(ref->place, node->bytes + portable_bytes(1) + entry * PLACE_BYTES);
}

struct pack_place bucket_leaf_get(const struct bucket_node *leaf, unsigned entry, struct seal *seal)
{
    seal_decode(leaf->bytes + entry * SEAL_BYTES, seal);
    return place_decode(leaf->bytes + portable_bytes(0) + entry * PLACE_BYTES);
}

void bucket_leaf_set(struct bucket_node *leaf, unsigned entry, const struct seal *seal,
                     struct pack_place place)
{
    seal_encode(seal, leaf->bytes + entry * SEAL_BYTES);
    place_encode(place, leaf->bytes + portable_bytes(0) + entry * PLACE_BYTES);
}

/* A forged root has true digests of whatever it likes, so the seals are checked too. */
static bool is_sound(const struct bucket_node *node, unsigned level, const struct bucket_ref *ref)
{
    uint8_t digest[HASH_BYTES];
    bucket_node_digest(node, level, digest);
    for (unsigned i = 0; level == 0 && i < LEAF_BLOCKS; i++) {
        struct seal seal;
        bucket_leaf_get(node, i, &seal);
        if (!seal_is_valid(&seal))
            return false;
    }
    return hash_equal(digest, ref->digest);
}

int bucket_nodes_read(struct pack_reader *packs, unsigned level, const struct bucket_ref *refs,
                      size_t count, struct bucket_node *nodes, bool *sound, struct problem *problem)
{
    g_autoptr(GArray) pieces = g_array_new(false, false, sizeof(struct pack_piece));
    memset(nodes, 0, count * sizeof *nodes);
    for (size_t i = 0; i < count; i++) {
        const struct pack_piece piece = {refs[i].place, bucket_node_bytes(level), nodes[i].bytes};
        if (!bucket_ref_is_empty(&refs[i]))
            g_array_append_val(pieces, piece);
    }
    const int error = pack_read(packs, pieces, problem);
    for (size_t i = 0; i < count; i++) {
        sound[i] =
            !error && (bucket_ref_is_empty(&refs[i]) || is_sound(&nodes[i], level, &refs[i]));
        if (!sound[i])
            memset(&nodes[i], 0, sizeof *nodes);
    }
    return error;
}

struct bucket_map *bucket_map_new(struct pack_reader *packs)
{
    struct bucket_map *map = g_new0(struct bucket_map, 1);
    map->packs = packs;
    return map;
}

void bucket_map_free(struct bucket_map *map)
{
    g_free(map);
}

static struct cached_node *slot_of(struct bucket_map *map, const struct bucket_ref *ref)
{
    return &map->cache[get_le32(ref->digest) % CACHED_NODES];
}

static bool is_cached(struct bucket_map *map, const struct bucket_ref *ref, unsigned level)
{
    const struct cached_node *slot = slot_of(map, ref);
    return slot->level == level && place_equal(slot->ref.place, ref->place) &&
           memcmp(slot->ref.digest, ref->digest, HASH_BYTES) == 0;
}

/* The first goes in last, so that none of the others takes its slot. */
static int fill_cache(struct bucket_map *map, const struct bucket_ref *refs, size_t count,
                      unsigned level, struct problem *problem)
{
    g_autofree struct bucket_node *nodes = zeroed(count * sizeof *nodes);
    bool sound[NODE_CHILDREN];
    const int error = bucket_nodes_read(map->packs, level, refs, count, nodes, sound, problem);
    for (size_t i = count; i-- > 0;)
        if (sound[i])
            *slot_of(map, &refs[i]) = (struct cached_node){refs[i], level, nodes[i]};
    if (error || sound[0])
        return error;
    return problem_set(problem, -EBADMSG, "a part of the map is damaged or missing in the bucket");
}

int bucket_map_read(struct bucket_map *map, const struct bucket_ref *ref, unsigned level,
                    struct bucket_node *node, struct problem *problem)
{
    const bool empty = bucket_ref_is_empty(ref);
    const int error =
        empty || is_cached(map, ref, level) ? 0 : fill_cache(map, ref, 1, level, problem);
    if (error || empty)
        memset(node, 0, sizeof *node);
    else
        *node = slot_of(map, ref)->node;
    return error;
}

int bucket_map_step(struct bucket_map *map, const struct bucket_node *parent, unsigned level,
                    uint64_t block, struct bucket_node *child, struct problem *problem)
{
    const unsigned entry = bucket_node_entry(level, block);
    struct bucket_ref refs[NODE_CHILDREN] = {bucket_node_child(parent, entry)};
    const uint64_t leaf = block / LEAF_BLOCKS;
    if (level == 1 && leaf != map->last_leaf) {
        map->leaves_in_order = leaf == map->last_leaf + 1 ? map->leaves_in_order + 1 : 0;
        map->last_leaf = leaf;
    }
    size_t count = 1;
    if (level == 1 && !bucket_ref_is_empty(refs) && !is_cached(map, refs, 0))
        for (; count <= map->leaves_in_order && entry + count < NODE_CHILDREN; count++)
            refs[count] = bucket_node_child(parent, entry + (unsigned)count);
    const int error = count > 1 ? fill_cache(map, refs, count, 0, problem) : 0;
    return error && error != -EBADMSG ? error
                                      : bucket_map_read(map, refs, level - 1, child, problem);
}

int bucket_map_find(struct bucket_map *map, const struct bucket_ref *top, unsigned level,
                    uint64_t block, struct bucket_ref *ref, struct bucket_node *node,
                    struct problem *problem)
{
    struct bucket_ref found = *top;
    int error = bucket_map_read(map, top, MAP_HEIGHT, node, problem);
    for (unsigned at = MAP_HEIGHT; !error && at > level; at--) {
        found = bucket_node_child(node, bucket_node_entry(at, block));
        error = bucket_map_step(map, node, at, block, node, problem);
    }
    if (ref)
        *ref = found;
    return error;
}
