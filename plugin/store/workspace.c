/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/workspace.h"

#include "store/memory.h"

#include <errno.h>
#include <lz4.h>
#include <sys/mman.h>

#define WORKSPACES_MAX 32
#define FEW_BUSY_VOLUMES 8

void workspaces_init(struct workspaces *pool, const struct keyring *keyring)
{
    *pool = (struct workspaces){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .returned = PTHREAD_COND_INITIALIZER,
        .keyring = keyring,
        .limit = WORKSPACES_MAX,
    };
}

/* Counts one more, if that is allowed. The first always is, so that no volume waits for another. */
static bool count_in(struct workspaces *pool)
{
    if (pool->count >= pool->limit)
        return false;
    struct workspace_budget *budget = pool->budget;
    if (budget && pool->count == 0) {
        budget->busy_volumes++;
    } else if (budget && budget->spare-- <= 0) {
        budget->spare++;
        return false;
    }
    pool->count++;
    return true;
}

static void count_out(struct workspaces *pool)
{
    pool->count--;
    if (pool->budget && pool->count == 0)
        pool->budget->busy_volumes--;
    else if (pool->budget)
        pool->budget->spare++;
}

/* Only what is touched of a workspace takes memory. Less than a leaf could not replace a lost one.
 */
static unsigned piece_blocks(const struct workspaces *pool)
{
    const bool many = pool->budget && pool->budget->busy_volumes > FEW_BUSY_VOLUMES;
    return many ? LEAF_BLOCKS : CHUNK_BLOCKS;
}

static void free_idle(struct workspaces *pool, unsigned keep)
{
    while (pool->count > keep && !SLIST_EMPTY(&pool->idle)) {
        struct workspace *workspace = SLIST_FIRST(&pool->idle);
        SLIST_REMOVE_HEAD(&pool->idle, link);
        sealer_free(workspace->sealer);
        munmap(workspace, sizeof *workspace);
        count_out(pool);
    }
}

void workspaces_destroy(struct workspaces *pool)
{
    free_idle(pool, 0);
    pthread_cond_destroy(&pool->returned);
    pthread_mutex_destroy(&pool->mutex);
}

void workspaces_trim(struct workspaces *pool)
{
    pthread_mutex_lock(&pool->mutex);
    if (!pool->wanted)
        free_idle(pool, 0);
    pool->wanted = false;
    pthread_mutex_unlock(&pool->mutex);
}

bool workspaces_are_crowded(struct workspaces *pool)
{
    pthread_mutex_lock(&pool->mutex);
    const bool crowded = pool->waited || pool->count > 1;
    pool->waited = false;
    pthread_mutex_unlock(&pool->mutex);
    return crowded;
}

void workspaces_set_limit(struct workspaces *pool, unsigned limit)
{
    pthread_mutex_lock(&pool->mutex);
    pool->limit = (unsigned)min_u64(limit, WORKSPACES_MAX);
    free_idle(pool, pool->limit);
    pthread_mutex_unlock(&pool->mutex);
}

/* Mapped, so that small requests touch little of it and no plaintext outlives it in the heap. */
static int new_workspace(struct workspaces *pool, struct workspace **made)
{
    struct workspace *workspace =
        mmap(NULL, sizeof *workspace, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (workspace == MAP_FAILED)
        return -ENOMEM;
    const int error = pool->keyring ? sealer_new(pool->keyring, &workspace->sealer) : 0;
    if (error) {
        munmap(workspace, sizeof *workspace);
        return error;
    }
    *made = workspace;
    return 0;
}

static int try_to_take(struct workspaces *pool, struct workspace **workspace)
{
    int error = 0;
    pthread_mutex_lock(&pool->mutex);
    pool->wanted = true;
    while (SLIST_EMPTY(&pool->idle) && !count_in(pool)) {
        pool->waited = true;
        pthread_cond_wait(&pool->returned, &pool->mutex);
    }
    *workspace = SLIST_FIRST(&pool->idle);
    if (*workspace)
        SLIST_REMOVE_HEAD(&pool->idle, link);
    else
        error = new_workspace(pool, workspace);
    if (error) {
        count_out(pool);
        pthread_cond_signal(&pool->returned);
    } else {
        (*workspace)->piece_blocks = piece_blocks(pool);
    }
    pthread_mutex_unlock(&pool->mutex);
    return error;
}

/* To a client's filesystem a failed request is a failed disk, so a shortage is waited out. */
int workspace_take(struct workspaces *pool, struct workspace **workspace)
{
    unsigned waits = 0;
    int error;
    do
        error = try_to_take(pool, workspace);
    while (error == -ENOMEM && memory_wait(&waits));
    return error;
}

void workspace_return(struct workspaces *pool, struct workspace *workspace)
{
    pthread_mutex_lock(&pool->mutex);
    SLIST_INSERT_HEAD(&pool->idle, workspace, link);
    if (pool->count > pool->limit)
        free_idle(pool, pool->limit);
    pthread_cond_signal(&pool->returned);
    pthread_mutex_unlock(&pool->mutex);
}

int workspace_load(struct workspace *workspace, struct io *io, unsigned count)
{
    struct io_run *run = NULL;
    size_t run_count = 0;
    for (unsigned i = 0; i < count; i++) {
        const struct pointer *pointer = &workspace->pointers[i];
        if (seal_is_hole(&pointer->seal))
            continue;
        const uint64_t offset = pointer->sector * SECTOR_BYTES;
        const uint64_t start = offset - offset % PAGE_BYTES;
        const uint64_t end = divide_up(offset + pointer->seal.length, PAGE_BYTES) * PAGE_BYTES;
        if (!run || start < run->offset || start > run->offset + run->length) {
            uint8_t *room = run ? (uint8_t *)run->buffer + run->length : workspace->buffer;
            run = &workspace->runs[run_count++];
            *run = (struct io_run){start, 0, room};
        }
        run->length = max_u64(run->length, end - run->offset);
        workspace->stored[i] = (uint8_t *)run->buffer + (offset - run->offset);
    }
    return run_count ? io->ops->read(io, workspace->runs, run_count) : 0;
}

int workspace_open(struct workspace *workspace, unsigned index, uint64_t block, uint8_t *plain)
{
    const struct seal *seal = &workspace->pointers[index].seal;
    if (seal_is_hole(seal)) {
        memset(plain, 0, BLOCK_BYTES);
        return 0;
    }
    const bool raw = seal->encoding == ENCODING_RAW;
    unsigned waits = 0;
    int error;
    do
        error = sealer_open(workspace->sealer, seal, block, workspace->stored[index],
                            raw ? plain : workspace->squeezed);
    while (error == -ENOMEM && memory_wait(&waits));
    if (error || raw)
        return error;
    const int length = LZ4_decompress_safe((const char *)workspace->squeezed, (char *)plain,
                                           seal->length, BLOCK_BYTES);
    return length == BLOCK_BYTES ? 0 : -EBADMSG;
}

/* Of 128 bytes, random ones take about 101 different values and text fewer than 60. */
static bool looks_random(const uint8_t *block)
{
    uint8_t seen[256] = {0};
    for (size_t i = 0; i < 128; i++)
        seen[block[i * 31]] = 1; /* an odd step, so as not to meet the same field of every record */
    unsigned values = 0;
    for (size_t value = 0; value < sizeof seen; value++)
        values += seen[value];
    return values > 85;
}

/* The compressed length, or 0 unless that saves a sector. */
static unsigned squeeze(const uint8_t *block, uint8_t *out)
{
    if (looks_random(block))
        return 0;
    const int length = LZ4_compress_default((const char *)block, (char *)out, BLOCK_BYTES,
                                            BLOCK_BYTES - SECTOR_BYTES);
    return length >= SEAL_MIN_LENGTH ? (unsigned)length : 0;
}

void workspace_prepare(struct workspace *workspace, const uint8_t *plain, unsigned count,
                       uint8_t cipher, bool compress)
{
    uint8_t *room = workspace->buffer + CHUNK_BLOCKS * PAGE_BYTES;
    for (unsigned i = 0; i < count; i++) {
        const uint8_t *block = plain + i * BLOCK_BYTES;
        workspace->pointers[i] = (struct pointer){0};
        if (all_zero(block, BLOCK_BYTES))
            continue;
        const unsigned length = compress ? squeeze(block, room) : 0;
        workspace->pointers[i].seal = (struct seal){
            .cipher = cipher,
            .encoding = length ? ENCODING_LZ4 : ENCODING_RAW,
            .length = length ? length : BLOCK_BYTES,
        };
        workspace->source[i] = length ? room : block;
        room += length;
    }
}
