/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/checkpoint.h"

#include "store/copies.h"
#include "store/far.h"
#include "store/head.h"
#include "store/host.h"
#include "store/journal.h"
#include "store/memory.h"
#include "store/puncher.h"
#include "store/reserve.h"

#include <errno.h>
#include <stdlib.h>

/* Recovery holds two generations' dirty nodes in memory, whatever its own cache may be. */
#define RECOVERY_NODES_MAX 49152U
#define AWAITING_REUSE_PAGES_MAX 65536U
#define WRITE_PAGES 256U

static int finalize_trees(struct volume *volume)
{
    int error = heads_save(volume);
    if (!error)
        error = catalog_finalize(&volume->catalog);
    if (error)
        return error;
    reserve_restore(volume);
    far_place(volume);
    puncher_drop_groups(volume);
    error = bitmap_finalize(&volume->allocator.bitmap, open_generation(volume));
    if (!error)
        far_copy_bitmap(volume);
    return error;
}

int checkpoint_freeze(struct volume *volume)
{
    assert(volume_is_locked(volume) && volume->checkpoint.phase == CHECKPOINT_IDLE);
    struct checkpoint *checkpoint = &volume->checkpoint;
    int error = finalize_trees(volume);
    if (error)
        return volume_fail(volume, error, "preparing a checkpoint");

    assert(volume->cache.dirty_nodes == 0 && volume->cache.dirty_pages == 0);
    checkpoint->frozen_at_ms = volume_clock(volume, NULL);
    struct superblock super = volume->super;
    super.generation = open_generation(volume);
    super.groups_reached = volume->allocator.bitmap.groups_reached;
    super.journal_start = volume->journal.next;
    super.catalog = volume->catalog.records.root.ref;
    super.keysets = volume->catalog.keysets.root.ref;
    super.bitmap = volume->allocator.bitmap.tree.root.ref;
    error = superblock_encode(&super, volume->options.keyring, checkpoint->page);
    if (error)
        return volume_fail(volume, error, "preparing a checkpoint");

    checkpoint->closing_nodes = volume->cache.frozen_nodes;
    checkpoint->size = super.size;
    checkpoint->capacity = super.geometry.capacity;
    checkpoint->journal_position = super.journal_start.position;
    checkpoint->phase = CHECKPOINT_NODES;
    checkpoint->wanted = false;
    journal_freeze(&volume->journal);
    volume->allocator.generation++;
    pthread_cond_signal(&volume->work);
    return 0;
}

/* Gathers nodes into an aligned buffer, so that neighbours go out as one run. */
struct node_writer {
    struct io *io;
    uint8_t *buffer;
    size_t pages, room;
    struct io_run runs[WRITE_PAGES];
    size_t run_count;
};

static int write_gathered(struct node_writer *writer)
{
    const size_t count = writer->run_count;
    writer->pages = writer->run_count = 0;
    return count ? writer->io->ops->write(writer->io, writer->runs, count) : 0;
}

static int gather(struct node_writer *writer, uint64_t page, const uint8_t *bytes)
{
    uint8_t *at = writer->buffer + writer->pages++ * PAGE_BYTES;
    struct io_run *last = writer->run_count ? &writer->runs[writer->run_count - 1] : NULL;
    memcpy(at, bytes, PAGE_BYTES);
    if (last && last->offset + last->length == page * PAGE_BYTES)
        last->length += PAGE_BYTES;
    else
        writer->runs[writer->run_count++] = (struct io_run){page * PAGE_BYTES, PAGE_BYTES, at};
    return writer->pages == writer->room ? write_gathered(writer) : 0;
}

/* The copies of a bitmap node are neighbours. Other second copies are nearer to one another. */
static unsigned pass_of_copy(const struct node *node, unsigned copy)
{
    return node->kind == TREE_BITMAP ? 0 : copy;
}

/* Called without the lock: frozen nodes and their list stay as they are until the next step. */
static int write_nodes(struct volume *volume)
{
    const struct cache *cache = &volume->cache;
    if (cache->frozen_nodes == 0)
        return 0;
    /* Volumes that share a budget may all be writing a checkpoint at once. */
    const uint64_t pages = cache->pool ? 8 + cache->frozen_nodes / 64 : 2 * cache->frozen_nodes;
    struct node_writer writer = {.io = volume->io, .room = min_u64(pages, WRITE_PAGES)};
    _Alignas(IO_ALIGNMENT) uint8_t one_page[PAGE_BYTES]; /* slower, if memory is short */
    uint8_t *allocated = aligned_alloc(IO_ALIGNMENT, writer.room * PAGE_BYTES);
    writer.buffer = allocated ? allocated : one_page;
    writer.room = allocated ? writer.room : 1;
    int error = 0;
    for (unsigned pass = 0; pass < 2; pass++)
        for (const struct node *node = TAILQ_FIRST(&cache->frozen); node;
             node = TAILQ_NEXT(node, queue))
            for (unsigned copy = 0; copy < 2 && !error; copy++)
                if (node->ref.page[copy] && pass_of_copy(node, copy) == pass)
                    error = gather(&writer, node->ref.page[copy], node->page);
    if (!error)
        error = write_gathered(&writer);
    free(allocated);
    return error;
}

/* Called without the lock. Only a freeze changes what it reads of the superblock. */
static int write_phase(struct volume *volume, enum checkpoint_phase phase)
{
    assert(!volume_is_locked(volume));
    struct io *io = volume->io;
    struct checkpoint *checkpoint = &volume->checkpoint;
    int error;
    if (phase == CHECKPOINT_NODES) {
        error = write_nodes(volume);
        if (!error)
            error = far_write_bitmap(volume);
    } else if (phase == CHECKPOINT_FIRST_SUPERBLOCK) {
        error = io_write(io, 0, checkpoint->page, PAGE_BYTES);
    } else {
        error = copies_write_rest(io, &volume->super.far, checkpoint->far_is_new, checkpoint->page);
    }
    return error ? error : io->ops->sync(io);
}

/* A larger size or capacity applies only now: the journal must fit the checkpoint it follows. */
static void become_durable(struct volume *volume)
{
    struct checkpoint *checkpoint = &volume->checkpoint;
    checkpoint->closing_nodes = 0;
    volume->super.generation++;
    volume->size = checkpoint->size;
    volume->allocator.bitmap.geometry.capacity = checkpoint->capacity;
    volume->checkpoints++;
    journal_pass(&volume->journal, checkpoint->journal_position);
}

static bool release_space(struct volume *volume)
{
    if (volume->readers[volume->super.generation % 2] > 0)
        return false;
    allocator_release(&volume->allocator, volume->super.generation);
    if (volume->full)
        volume->full = !reserve_has_room(volume);
    volume->checkpoint.phase = CHECKPOINT_IDLE;
    pthread_cond_broadcast(&volume->progress);
    pthread_cond_signal(&volume->work);
    return true;
}

bool checkpoint_step(struct volume *volume)
{
    assert(volume_is_locked(volume));
    struct checkpoint *checkpoint = &volume->checkpoint;
    const enum checkpoint_phase phase = checkpoint->phase;
    if (phase == CHECKPOINT_IDLE || checkpoint->stepping || volume->failure)
        return false;
    if (phase == CHECKPOINT_RELEASE)
        return release_space(volume);

    checkpoint->stepping = true;
    volume_unlock(volume);
    const int error = write_phase(volume, phase);
    volume_lock(volume);
    checkpoint->stepping = false;
    checkpoint->stalled = io_lacks_room(error);
    if (checkpoint->stalled) {
        host_note_refusal(volume);
        pthread_cond_broadcast(&volume->progress);
        return false;
    }
    if (error) {
        volume_fail(volume, error, "writing a checkpoint");
        return true;
    }
    if (phase == CHECKPOINT_NODES)
        cache_thaw_all(&volume->cache);
    if (phase == CHECKPOINT_SECOND_SUPERBLOCK)
        become_durable(volume);
    checkpoint->phase++;
    pthread_cond_broadcast(&volume->progress);
    pthread_cond_signal(&volume->work);
    return true;
}

int checkpoint_advance(struct volume *volume)
{
    const struct checkpoint *checkpoint = &volume->checkpoint;
    if (volume->failure)
        return 0;
    if (checkpoint->phase == CHECKPOINT_IDLE) {
        (void)checkpoint_freeze(volume);
    } else if (!checkpoint_step(volume)) {
        if (checkpoint->stalled && !checkpoint->stepping)
            return -ENOSPC;
        pthread_cond_wait(&volume->progress, &volume->mutex);
    }
    return 0;
}

int checkpoint_finish(struct volume *volume)
{
    int error = 0;
    while (!error && !volume->failure && volume->checkpoint.phase != CHECKPOINT_IDLE)
        error = checkpoint_advance(volume);
    return error ? error : volume->failure;
}

static bool is_past(const struct volume *volume, uint64_t generation)
{
    return volume->super.generation > generation ||
           (volume->super.generation == generation &&
            volume->checkpoint.phase != CHECKPOINT_RELEASE);
}

int checkpoint_through(struct volume *volume, uint64_t generation)
{
    int error = 0;
    while (!error && !volume->failure && !is_past(volume, generation))
        error = checkpoint_advance(volume);
    if (volume->super.generation >= generation)
        return 0;
    return error ? error : volume->failure;
}

/*
 * Scattered writes share the syncs, upper nodes and bitmap pages of their generation, so it may
 * take most of the cache. Changes stop at half as much again as this, which leaves an eighth clean.
 */
uint64_t checkpoint_dirty_limit(const struct volume *volume)
{
    const uint64_t in_cache = excess(volume->cache.limit * 7 / 8, volume->cache.frozen_nodes);
    const uint64_t in_recovery = excess(RECOVERY_NODES_MAX, volume->checkpoint.closing_nodes);
    return max_u64(min_u64(in_cache, in_recovery) * 2 / 3, 24);
}

bool checkpoint_is_due(const struct volume *volume)
{
    if (volume->checkpoint.phase != CHECKPOINT_IDLE)
        return false;
    const struct allocator *allocator = &volume->allocator;
    const uint64_t room = allocator_available(allocator) +
                          (allocator->host_is_full ? 0 : allocator_untaken(allocator));
    return volume->checkpoint.wanted || journal_needs_checkpoint(volume) ||
           volume->cache.dirty_nodes >= checkpoint_dirty_limit(volume) ||
           (volume->cache.dirty_nodes > 0 && memory_is_short()) ||
           allocator_awaiting_reuse(allocator) > min_u64(room / 4, AWAITING_REUSE_PAGES_MAX);
}

void checkpoint_request_if_due(struct volume *volume)
{
    if (checkpoint_is_due(volume))
        pthread_cond_signal(&volume->work);
}

int volume_checkpoint(struct volume *volume, struct problem *problem)
{
    volume_lock(volume);
    int error = volume_changeable(volume);
    if (!error)
        error = checkpoint_through(volume, open_generation(volume));
    volume_unlock(volume);
    return explain(problem, error);
}
