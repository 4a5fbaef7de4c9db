/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/relay/fuse/overlay.h"

#include "common/bytes.h"

#include <errno.h>
#include <glib.h>
#include <pthread.h>

#define OVERLAY_BLOCK_BYTES 4096U
#define OVERLAY_BLOCKS_MAX (1U << 19) /* the largest log of XFS, and twice mkfs.ext4's journal */

struct overlay_block {
    uint64_t start; /* its key */
    uint8_t data[OVERLAY_BLOCK_BYTES];
};

struct overlay {
    struct upstream *below;
    pthread_mutex_t lock;
    GHashTable *blocks;
};

struct overlay *overlay_new(struct upstream *below)
{
    struct overlay *overlay = g_new(struct overlay, 1);
    *overlay = (struct overlay){
        .below = below,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .blocks = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL)};
    return overlay;
}

void overlay_free(struct overlay *overlay)
{
    if (overlay)
        g_hash_table_unref(overlay->blocks);
    g_free(overlay);
}

/* The part of a request that lies in its first block. */
struct block_part {
    uint64_t start;
    uint32_t skipped, length;
};

static struct block_part first_part(uint32_t length, uint64_t offset)
{
    const uint32_t skipped = offset % OVERLAY_BLOCK_BYTES;
    return (struct block_part){offset - skipped, skipped,
                               min_u64(length, OVERLAY_BLOCK_BYTES - skipped)};
}

static int add_block(struct overlay *overlay, struct block_part part, struct overlay_block **added)
{
    struct overlay_block *block = NULL;
    if (g_hash_table_size(overlay->blocks) < OVERLAY_BLOCKS_MAX)
        block = g_try_new(struct overlay_block, 1);
    if (!block)
        return -ENOSPC;
    block->start = part.start;
    const struct nbd_request rest = {
        .kind = REQUEST_READ,
        .offset = part.start,
        .length = min_u64(OVERLAY_BLOCK_BYTES, upstream_traits(overlay->below)->size - part.start),
        .target = block->data};
    const int error = part.length < rest.length ? upstream_request(overlay->below, &rest) : 0;
    if (error) {
        g_free(block);
        return error;
    }
    g_hash_table_add(overlay->blocks, block);
    *added = block;
    return 0;
}

int overlay_write(struct overlay *overlay, const void *source, uint32_t length, uint64_t offset)
{
    int error = 0;
    pthread_mutex_lock(&overlay->lock);
    for (uint32_t done = 0; done < length;) {
        const struct block_part part = first_part(length - done, offset + done);
        struct overlay_block *block = g_hash_table_lookup(overlay->blocks, &part.start);
        if (!block && (error = add_block(overlay, part, &block)))
            break;
        memcpy(block->data + part.skipped, (const uint8_t *)source + done, part.length);
        done += part.length;
    }
    pthread_mutex_unlock(&overlay->lock);
    return error;
}

void overlay_apply(struct overlay *overlay, void *target, uint32_t length, uint64_t offset)
{
    pthread_mutex_lock(&overlay->lock);
    for (uint32_t done = 0; done < length;) {
        const struct block_part part = first_part(length - done, offset + done);
        const struct overlay_block *block = g_hash_table_lookup(overlay->blocks, &part.start);
        if (block)
            memcpy((uint8_t *)target + done, block->data + part.skipped, part.length);
        done += part.length;
    }
    pthread_mutex_unlock(&overlay->lock);
}
