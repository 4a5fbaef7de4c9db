/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/reseal.h"

#include "store/checkpoint.h"
#include "store/head.h"
#include "store/write.h"

#include <errno.h>
#include <stdlib.h>

static bool may_use_other_cipher(const struct link *link, unsigned level, uint64_t cipher)
{
    (void)level;
    return link->dirty || (link->ref.summary[MAP_CIPHERS] & ~((uint64_t)1 << cipher));
}

static const struct head *main_head(const struct volume *volume)
{
    for (unsigned i = 0; i < volume->head_count; i++)
        if (volume->catalog.entries[volume->heads[i].id.slot].kind == VERSION_HEAD)
            return &volume->heads[i];
    return NULL;
}

static bool needs_resealing(const struct volume *volume, const uint8_t *leaf, uint64_t block)
{
    struct pointer pointer;
    leaf_get(leaf, block, &pointer);
    return !seal_is_hole(&pointer.seal) &&
           (pointer.seal.cipher != volume->super.cipher ||
            pointer.seal.epoch != keyring_current(volume->options.keyring)->epoch);
}

/* Moves the cursor to the next leaf that may have work, and finds its first run, if any. */
static int look_up_run(struct volume *volume, void *argument, struct miss *miss)
{
    struct range_lock *run = argument;
    const struct head *head = main_head(volume);
    /* No summary tells of epochs. */
    struct tree_search search = {.wanted = volume->super.key_link_count ? link_holds_anything
                                                                        : may_use_other_cipher,
                                 .argument = volume->super.cipher,
                                 .leaf = volume->reseal_cursor / LEAF_BLOCKS,
                                 .end = VOLUME_BLOCKS_MAX / LEAF_BLOCKS};
    const int result = head ? tree_seek(&volume->cache, &head->map, &search, miss) : 0;
    if (result == -EBADMSG)
        search.leaf = place_end(search.failed);
    uint64_t block = max_u64(volume->reseal_cursor, search.leaf * LEAF_BLOCKS);
    if (result > 0) {
        const uint64_t end = (search.leaf + 1) * LEAF_BLOCKS;
        while (block < end && !needs_resealing(volume, search.page, block))
            block++;
        *run = (struct range_lock){.head = head->id, .block = block};
        while (block + run->count < end && needs_resealing(volume, search.page, block + run->count))
            run->count++;
    }
    volume->reseal_cursor = head ? block : VOLUME_BLOCKS_MAX;
    return result > 0 || result == -EBADMSG ? 0 : result;
}

/* Called without the lock. A damaged block is passed over, once it is the first of its run. */
static int rewrite_run(struct volume *volume, const struct range_lock *range_lock,
                       struct chunk *chunk, unsigned flags)
{
    uint8_t *plain = malloc(range_lock->count * BLOCK_BYTES);
    if (!plain)
        return -ENOMEM;
    chunk->version = range_lock->head;
    chunk->block = range_lock->block;
    chunk->count = range_lock->count;
    int error = chunk_read(volume, chunk, plain);
    if (error == -EIO && chunk->count > 1) {
        chunk->count = 1;
        error = chunk_read(volume, chunk, plain);
    }
    if (error == -EIO)
        error = 0;
    else if (!error)
        error = chunk_write(volume, chunk, range_lock, plain, flags);
    explicit_bzero(plain, range_lock->count * BLOCK_BYTES);
    free(plain);
    return error;
}

static int finish(struct volume *volume, unsigned flags)
{
    for (const struct range_lock *range_lock = TAILQ_FIRST(&volume->range_locks); range_lock;
         range_lock = TAILQ_NEXT(range_lock, link)) {
        if (range_lock->cipher == volume->super.cipher)
            continue;
        if (flags & STORE_NO_WAIT)
            return -EWOULDBLOCK;
        pthread_cond_wait(&volume->range_unlocked, &volume->mutex);
        return 1;
    }
    volume->super.resealing = false;
    volume->checkpoint.wanted = true;
    pthread_cond_signal(&volume->work);
    return 0;
}

static int reseal_next_run(struct volume *volume, struct chunk *chunk, unsigned flags)
{
    struct range_lock range_lock = {0};
    int error = volume_look_up(volume, look_up_run, &range_lock);
    if (error)
        return error;
    if (range_lock.count == 0)
        return volume->reseal_cursor < VOLUME_BLOCKS_MAX ? 1 : finish(volume, flags);
    if (!(flags & STORE_NO_WAIT))
        range_lock_take(volume, &range_lock);
    else if (!range_lock_try(volume, &range_lock))
        return -EWOULDBLOCK;
    volume_unlock(volume);
    error = rewrite_run(volume, &range_lock, chunk, flags);
    volume_lock(volume);
    if (!error && volume->reseal_cursor == range_lock.block)
        volume->reseal_cursor += chunk->count;
    range_lock_release(volume, &range_lock);
    return error && error != -ESTALE ? error : 1;
}

/* Called without the lock, which must not be held while a workspace is taken. */
static int step(struct volume *volume, unsigned flags, uint64_t *next_offset)
{
    struct chunk chunk = {0};
    int result = workspace_take(&volume->workspaces, &chunk.workspace);
    if (result)
        return result;
    volume_lock(volume);
    result = volume_changeable(volume);
    if (!result && volume->super.resealing && !volume->super.replica)
        result = reseal_next_run(volume, &chunk, flags);
    *next_offset = min_u64(volume->reseal_cursor * BLOCK_BYTES, volume->size);
    volume_unlock(volume);
    workspace_return(&volume->workspaces, chunk.workspace);
    return result;
}

bool reseal_in_background(struct volume *volume)
{
    if (!volume->super.resealing || volume->super.replica)
        return false;
    uint64_t next_offset;
    volume_unlock(volume);
    const int result = step(volume, STORE_NO_WAIT, &next_offset);
    volume_lock(volume);
    if (result == -EWOULDBLOCK && allocator_awaiting_reuse(&volume->allocator) > 0)
        volume->checkpoint.wanted = true;
    return result >= 0;
}

int volume_reseal_step(struct volume *volume, uint64_t *next_offset)
{
    uint64_t ignored;
    return step(volume, 0, next_offset ? next_offset : &ignored);
}
