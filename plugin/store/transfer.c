/* SPDX-License-Identifier: BSD-3-Clause */
/* Reading a volume without its key: differences between versions, and blocks as stored. */
#include "store/api/transfer.h"

#include "store/head.h"
#include "store/read.h"

#include <errno.h>

_Static_assert(SEALED_BLOCKS_MAX <= CHUNK_BLOCKS, "a call must fit a workspace");

struct map_comparison {
    struct version_id versions[2];
    uint64_t leaf;
    struct leaf_pair *pair;
    struct cache *cache;
    struct miss *miss;
};

static void copy_pointers(const struct node *leaf, struct pointer *pointers)
{
    memset(pointers, 0, LEAF_BLOCKS * sizeof *pointers);
    for (unsigned i = 0; leaf && i < LEAF_BLOCKS; i++)
        if (leaf_cipher(leaf->page, i))
            leaf_get(leaf->page, i, &pointers[i]);
}

static int compare_below(struct map_comparison *comparison, const struct link links[2],
                         struct place place)
{
    if (!links[0].dirty && !links[1].dirty &&
        memcmp(links[0].ref.digest, links[1].ref.digest, HASH_BYTES) == 0) {
        comparison->leaf = place_end(place);
        return 0;
    }
    struct node *nodes[2];
    int result = 0;
    for (size_t side = 0; !result && side < 2; side++)
        result = link_open(comparison->cache, TREE_MAP, &links[side], place.level, comparison->miss,
                           &nodes[side]);
    if (result == -EBADMSG || (!result && place.level == 0)) {
        comparison->pair->first_block = comparison->leaf * LEAF_BLOCKS;
        comparison->leaf = place_end(place);
    }
    if (result)
        return result == -EBADMSG ? -EIO : result;
    if (place.level == 0) {
        copy_pointers(nodes[0], comparison->pair->old);
        copy_pointers(nodes[1], comparison->pair->new);
        return 1;
    }
    while (!result && comparison->leaf < place_end(place)) {
        const unsigned child = place_child_at(place, comparison->leaf);
        struct link below[2];
        link_child(nodes[0], child, &below[0]);
        link_child(nodes[1], child, &below[1]);
        result = compare_below(comparison, below, place_child(place, child));
    }
    return result;
}

static int look_up_difference(struct volume *volume, void *argument, struct miss *miss)
{
    struct map_comparison *comparison = argument;
    struct link roots[2] = {0};
    for (size_t side = 0; side < 2; side++) {
        struct view view;
        if (!comparison->versions[side].serial)
            continue;
        const int error = version_view(volume, comparison->versions[side], miss, &view);
        if (error)
            return error;
        roots[side] = view.map.root;
    }
    comparison->miss = miss;
    const struct place root = place_of_root(TREE_MAP);
    return comparison->leaf < place_end(root) ? compare_below(comparison, roots, root) : 0;
}

int volume_next_difference(struct volume *volume, struct version_id old, struct version_id new,
                           uint64_t *block, struct leaf_pair *pair)
{
    struct map_comparison comparison = {
        {old, new}, *block / LEAF_BLOCKS, pair, &volume->cache, NULL};
    volume_lock(volume);
    const int result = volume_look_up(volume, look_up_difference, &comparison);
    volume_unlock(volume);
    *block = max_u64(*block, comparison.leaf * LEAF_BLOCKS);
    return result;
}

static int copy_sealed(struct volume *volume, const struct chunk *chunk, struct seal *seals,
                       uint8_t *data)
{
    for (unsigned i = 0; i < chunk->count; i++) {
        const struct pointer *pointer = &chunk->workspace->pointers[i];
        seals[i] = pointer->seal;
        if (seal_is_hole(&seals[i]))
            continue;
        if (hash_checksum(chunk->workspace->stored[i], seals[i].length) != seals[i].checksum) {
            report_damaged_block(volume, chunk->block + i, pointer);
            return -EIO;
        }
        memcpy(data, chunk->workspace->stored[i], seals[i].length);
        data += seals[i].length;
    }
    return 0;
}

int volume_read_sealed(struct volume *volume, struct version_id version, uint64_t block,
                       unsigned count, struct seal *seals, void *data)
{
    if (count > SEALED_BLOCKS_MAX || block > VOLUME_BLOCKS_MAX - count)
        return -EINVAL;
    struct chunk chunk = {version, block, count, NULL};
    int error = workspace_take(&volume->workspaces, &chunk.workspace);
    if (error)
        return error;
    error = chunk_load(volume, &chunk);
    if (!error)
        error = copy_sealed(volume, &chunk, seals, data);
    workspace_return(&volume->workspaces, chunk.workspace);
    return error;
}

/* Whole pages are written, so a packed block's neighbours are read and written back as they are. */
static int rewrite_block(struct volume *volume, const struct chunk *chunk, const void *data,
                         size_t length)
{
    struct workspace *workspace = chunk->workspace;
    const struct seal *seal = &workspace->pointers[0].seal;
    struct io *io = volume->io;
    if (seal_is_hole(seal) || length != seal->length ||
        hash_checksum(data, length) != seal->checksum)
        return -EBADMSG;
    int error = workspace_load(workspace, io, 1);
    if (error && length < workspace->runs[0].length)
        return error;
    memcpy(workspace->stored[0], data, length);
    error = workspace->sealer ? workspace_open(workspace, 0, chunk->block, workspace->block) : 0;
    if (!error)
        error = io->ops->write(io, workspace->runs, 1);
    return error ? error : io->ops->sync(io);
}

static bool lies_in_data_pages(const struct volume *volume, const struct pointer *pointer)
{
    const struct geometry *geometry = &volume->allocator.bitmap.geometry;
    const uint64_t last = pointer->sector + excess(seal_sectors(&pointer->seal), 1);
    return page_is_usable(geometry, pointer->sector / PAGE_SECTORS) &&
           page_is_usable(geometry, last / PAGE_SECTORS);
}

int volume_repair_block(struct volume *volume, struct version_id version, uint64_t block,
                        const void *data, size_t length)
{
    if (volume->options.read_only)
        return -EROFS;
    if (block >= VOLUME_BLOCKS_MAX)
        return -EINVAL;
    struct chunk chunk = {version, block, 1, NULL};
    int error = workspace_take(&volume->workspaces, &chunk.workspace);
    if (error)
        return error;
    volume_lock(volume);
    error = chunk_look_up(volume, &chunk);
    if (!error && !lies_in_data_pages(volume, &chunk.workspace->pointers[0]))
        error = -EBADMSG;
    if (!error) {
        const unsigned ticket = reader_enter(volume);
        volume_unlock(volume);
        error = rewrite_block(volume, &chunk, data, length);
        volume_lock(volume);
        reader_leave(volume, ticket);
    }
    volume_unlock(volume);
    workspace_return(&volume->workspaces, chunk.workspace);
    return error;
}
