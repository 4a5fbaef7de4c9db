/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/api/excerpt.h"

#include "store/head.h"

#include <errno.h>
#include <lz4.h>

struct path_lookup {
    struct version_id snapshot;
    uint64_t leaf;
    struct excerpt *excerpt;
};

/* Which child of the node at `level` leads to the leaf. */
static unsigned child_towards(uint64_t leaf, unsigned level)
{
    return leaf / level_span(level - 1) % NODE_CHILDREN;
}

static int look_up_path(struct volume *volume, void *argument, struct miss *miss)
{
    const struct path_lookup *descent = argument;
    struct view view;
    struct node *node;
    int error = version_view(volume, descent->snapshot, miss, &view);
    if (error)
        return error;
    struct link link = view.map.root;
    for (unsigned level = MAP_HEIGHT;; level--) {
        error = link_open(&volume->cache, TREE_MAP, &link, level, miss, &node);
        if (error || !node)
            return error;
        if (level == 0)
            break;
        for (size_t i = 0; i < NODE_CHILDREN; i++)
            memcpy(descent->excerpt->nodes[MAP_HEIGHT - level][i], node->page + i * REF_BYTES,
                   HASH_BYTES);
        link_child(node, child_towards(descent->leaf, level), &link);
    }
    for (size_t i = 0; i < LEAF_BLOCKS; i++)
        memcpy(descent->excerpt->seals[i], node->page + i * POINTER_BYTES, SEAL_BYTES);
    return 0;
}

int excerpt_read(struct volume *volume, struct version_id snapshot, uint64_t block, unsigned count,
                 struct excerpt *excerpt, size_t *length)
{
    struct version_info info;
    int error =
        excerpt_range_is_valid(block, count) ? version_describe(volume, snapshot, &info) : -EINVAL;
    if (error)
        return error;
    memset(excerpt, 0, EXCERPT_BYTES_MIN);
    snapshot_record_encode(&info.record, excerpt->record);

    struct path_lookup descent = {snapshot, block / LEAF_BLOCKS, excerpt};
    volume_lock(volume);
    error = volume_look_up(volume, look_up_path, &descent);
    volume_unlock(volume);

    struct seal seals[LEAF_BLOCKS];
    if (!error)
        error = volume_read_sealed(volume, snapshot, block, count, seals, excerpt->data);
    *length = EXCERPT_BYTES_MIN;
    for (unsigned i = 0; !error && i < count; i++)
        *length += seals[i].length;
    return error;
}

/* The local parts of a node do not enter its digest, so zeros do for them. */
static bool has_digest(const void *portable, unsigned level, const uint8_t digest[HASH_BYTES])
{
    const size_t part_bytes = level ? HASH_BYTES : SEAL_BYTES;
    const size_t entry_bytes = level ? REF_BYTES : POINTER_BYTES;
    uint8_t page[PAGE_BYTES] = {0};
    struct ref ref = {0};
    for (size_t i = 0; i < PAGE_BYTES / entry_bytes; i++)
        memcpy(page + i * entry_bytes, (const uint8_t *)portable + i * part_bytes, part_bytes);
    if (!all_zero(page, sizeof page))
        node_hash(TREE_MAP, level, page, &ref);
    return hash_equal(ref.digest, digest);
}

static bool path_holds(const struct excerpt *excerpt, uint64_t leaf, const uint8_t *digest)
{
    for (unsigned level = MAP_HEIGHT; level > 0; level--) {
        if (!has_digest(excerpt->nodes[MAP_HEIGHT - level], level, digest))
            return false;
        digest = excerpt->nodes[MAP_HEIGHT - level][child_towards(leaf, level)];
    }
    return has_digest(excerpt->seals, 0, digest);
}

static int open_block(struct sealer *sealer, const struct seal *seal, uint64_t block,
                      const uint8_t *sealed, uint8_t *plain)
{
    if (seal_is_hole(seal)) {
        memset(plain, 0, BLOCK_BYTES);
        return 0;
    }
    if (seal->encoding == ENCODING_RAW)
        return sealer_open(sealer, seal, block, sealed, plain);
    char squeezed[SEAL_MAX_LENGTH];
    int error = sealer_open(sealer, seal, block, sealed, squeezed);
    if (!error &&
        LZ4_decompress_safe(squeezed, (char *)plain, seal->length, BLOCK_BYTES) != BLOCK_BYTES)
        error = -EBADMSG;
    explicit_bzero(squeezed, sizeof squeezed);
    return error;
}

int excerpt_open(const struct excerpt *excerpt, size_t length, const struct keyring *keyring,
                 uint64_t block, unsigned count, struct snapshot_record *record, uint8_t *plain)
{
    if (!excerpt_range_is_valid(block, count))
        return -EINVAL;
    if (length < EXCERPT_BYTES_MIN)
        return -EBADMSG;
    if (!snapshot_record_decode(excerpt->record, record) ||
        !snapshot_record_authentic(record, keyring))
        return -EKEYREJECTED;
    if (!path_holds(excerpt, block / LEAF_BLOCKS, record->digest))
        return -EILSEQ;

    struct sealer *sealer = NULL;
    int error = sealer_new(keyring, &sealer);
    size_t used = 0;
    for (unsigned i = 0; !error && i < count; i++) {
        struct seal seal;
        seal_decode(excerpt->seals[block % LEAF_BLOCKS + i], &seal);
        error = seal_is_valid(&seal) && seal.length <= length - EXCERPT_BYTES_MIN - used
                    ? open_block(sealer, &seal, block + i, excerpt->data + used,
                                 plain + i * BLOCK_BYTES)
                    : -EBADMSG;
        used += seal.length;
    }
    sealer_free(sealer);
    return error;
}

uint64_t excerpt_data_near(const struct excerpt *excerpt, uint64_t block, uint64_t chance)
{
    if (!all_zero(excerpt->seals, sizeof excerpt->seals))
        return block;
    for (unsigned level = 1; level <= MAP_HEIGHT; level++) {
        unsigned filled[NODE_CHILDREN], count = 0;
        for (unsigned i = 0; i < NODE_CHILDREN; i++)
            if (!all_zero(excerpt->nodes[MAP_HEIGHT - level][i], HASH_BYTES))
                filled[count++] = i;
        const uint64_t child_blocks = map_part_blocks(level - 1);
        if (count)
            return block - block % map_part_blocks(level) + filled[chance % count] * child_blocks +
                   mix_u64(chance) % child_blocks;
    }
    return block;
}
