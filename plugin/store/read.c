/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/read.h"

#include "store/api/blocks.h"
#include "store/head.h"

#include <errno.h>
#include <inttypes.h>

void report_damaged_block(struct volume *volume, uint64_t block, const struct pointer *pointer)
{
    report_damage(&volume->reporter,
                  "damaged block at offset %" PRIu64 " (backing offset %" PRIu64
                  "); run `redoubt scrub`",
                  block * BLOCK_BYTES, pointer->sector * SECTOR_BYTES);
}

int report_damaged_map(struct volume *volume, int error, uint64_t block)
{
    if (error != -EBADMSG)
        return error;
    report(&volume->reporter,
           "damaged map for the request at offset %" PRIu64 "; run `redoubt scrub --repair-from`. "
           "A lost leaf takes only a write or trim of all its 256 KiB",
           block * BLOCK_BYTES);
    return -EIO;
}

static int look_up_pointers(struct volume *volume, void *argument, struct miss *miss)
{
    const struct chunk *chunk = argument;
    const uint8_t *leaf = NULL;
    struct view view;
    int error = version_view(volume, chunk->version, miss, &view);
    for (unsigned i = 0; !error && i < chunk->count; i++) {
        const uint64_t block = chunk->block + i;
        if (i == 0 || block % LEAF_BLOCKS == 0)
            error = tree_leaf(&volume->cache, &view.map, block / LEAF_BLOCKS, miss, &leaf);
        if (leaf)
            leaf_get(leaf, block, &chunk->workspace->pointers[i]);
        else
            chunk->workspace->pointers[i] = (struct pointer){0};
    }
    return error;
}

int chunk_look_up(struct volume *volume, const struct chunk *chunk)
{
    const int error = volume_look_up(volume, look_up_pointers, (void *)chunk);
    return report_damaged_map(volume, error, chunk->block);
}

int chunk_load(struct volume *volume, const struct chunk *chunk)
{
    volume_lock(volume);
    int error = chunk_look_up(volume, chunk);
    if (!error) {
        const unsigned ticket = reader_enter(volume);
        volume_unlock(volume);
        error = workspace_load(chunk->workspace, volume->io, chunk->count);
        volume_lock(volume);
        reader_leave(volume, ticket);
        if (error) {
            report_damage(&volume->reporter, "cannot read the blocks at offset %" PRIu64 ": %s",
                          chunk->block * BLOCK_BYTES, error_text(error));
            error = -EIO;
        }
    }
    volume_unlock(volume);
    return error;
}

int chunk_read(struct volume *volume, const struct chunk *chunk, uint8_t *plain)
{
    const int error = chunk_load(volume, chunk);
    if (error)
        return error;
    for (unsigned i = 0; i < chunk->count; i++) {
        const uint64_t block = chunk->block + i;
        const int result = workspace_open(chunk->workspace, i, block, plain + i * BLOCK_BYTES);
        if (result == -ENOMEM)
            return result;
        if (result == -EBADMSG)
            report_damaged_block(volume, block, &chunk->workspace->pointers[i]);
        else if (result)
            report(&volume->reporter,
                   "the cipher or the master key of the block at offset %" PRIu64 " is not "
                   "available here; see `redoubt ciphers`",
                   block * BLOCK_BYTES);
        if (result)
            return -EIO;
    }
    return 0;
}

static int check_range(const struct view *view, uint64_t length, uint64_t offset)
{
    return offset <= view->size && length <= view->size - offset ? 0 : -EINVAL;
}

int request_check(struct volume *volume, struct version_id version, uint64_t length,
                  uint64_t offset, bool writing)
{
    if (!volume->options.keyring)
        return -ENOKEY;
    struct view view;
    volume_lock(volume);
    int error = version_view(volume, version, NULL, &view);
    if (!error && writing)
        error = volume->super.replica || !head_find(volume, version.serial)
                    ? -EROFS
                    : volume_changeable(volume);
    if (!error)
        error = check_range(&view, length, offset);
    volume_unlock(volume);
    return report_damaged_map(volume, error, offset / BLOCK_BYTES);
}

int volume_read(struct volume *volume, struct version_id version, void *buffer, uint64_t length,
                uint64_t offset)
{
    struct chunk chunk = {.version = version};
    int error = request_check(volume, version, length, offset, false);
    if (!error)
        error = workspace_take(&volume->workspaces, &chunk.workspace);
    if (error)
        return error;
    for (uint64_t done = 0, piece; !error && done < length; done += piece) {
        uint8_t *to = (uint8_t *)buffer + done;
        piece = next_piece(chunk.workspace, length - done, offset + done);
        chunk.block = (offset + done) / BLOCK_BYTES;
        chunk.count = divide_up(piece, BLOCK_BYTES);
        error = chunk_read(volume, &chunk, piece < BLOCK_BYTES ? chunk.workspace->block : to);
        if (!error && piece < BLOCK_BYTES)
            memcpy(to, chunk.workspace->block + (offset + done) % BLOCK_BYTES, piece);
    }
    workspace_return(&volume->workspaces, chunk.workspace);
    volume->bytes_read += error ? 0 : length;
    return error;
}

struct extent_query {
    struct version_id version;
    uint64_t length, offset;
    uint64_t end_block;
    bool hole;
};

static bool is_full(const struct link *link, unsigned level)
{
    return !link->dirty && link->ref.summary[MAP_BLOCKS] == level_span(level) * LEAF_BLOCKS;
}

static int look_up_extent(struct volume *volume, void *argument, struct miss *miss)
{
    struct extent_query *query = argument;
    const uint64_t block = query->offset / BLOCK_BYTES;
    struct view view;
    int error = version_view(volume, query->version, miss, &view);
    if (!error)
        error = query->length ? check_range(&view, query->length, query->offset) : -EINVAL;
    if (error)
        return error;

    struct link link = view.map.root;
    struct place place = place_of_root(TREE_MAP);
    while (!link_is_empty(&link) && !is_full(&link, place.level)) {
        struct node *node;
        error = link_open(&volume->cache, TREE_MAP, &link, place.level, miss, &node);
        if (error)
            return error;
        if (place.level == 0) {
            query->hole = !leaf_cipher(node->page, block);
            query->end_block = block + 1;
            while (query->end_block % LEAF_BLOCKS &&
                   !leaf_cipher(node->page, query->end_block) == query->hole)
                query->end_block++;
            return 0;
        }
        const unsigned child = place_child_at(place, block / LEAF_BLOCKS);
        link_child(node, child, &link);
        place = place_child(place, child);
    }
    query->hole = link_is_empty(&link);
    query->end_block = place_end(place) * LEAF_BLOCKS;
    return 0;
}

int volume_extent(struct volume *volume, struct version_id version, uint64_t length,
                  uint64_t offset, uint64_t *extent_length, bool *hole)
{
    struct extent_query query = {version, length, offset, 0, false};
    volume_lock(volume);
    const int error = volume_look_up(volume, look_up_extent, &query);
    volume_unlock(volume);
    if (error)
        return report_damaged_map(volume, error, offset / BLOCK_BYTES);
    *extent_length = min_u64(length, query.end_block * BLOCK_BYTES - offset);
    *hole = query.hole;
    return 0;
}
