/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/volume_state.h"

#include "io/combiner.h"
#include "store/head.h"
#include "store/invariants.h"
#include "store/journal.h"
#include "store/master_keys.h"

#include <errno.h>
#include <stdlib.h>

/* Enough for a chunk's leaves and the paths to them, unless other threads keep evicting those. */
#define LOOKUP_MISSES_MAX 32

/* No thread holds the locks of two volumes. */
static _Thread_local const struct volume *locked_volume;

bool volume_is_locked(const struct volume *volume)
{
    return locked_volume == volume;
}

void volume_lock(struct volume *volume)
{
    assert(!locked_volume);
    pthread_mutex_lock(&volume->mutex);
    locked_volume = volume;
}

static void unlock_untrimmed(struct volume *volume)
{
    invariants_assert(volume);
    locked_volume = NULL;
    pthread_mutex_unlock(&volume->mutex);
}

void volume_unlock(struct volume *volume)
{
    cache_trim(&volume->cache);
    unlock_untrimmed(volume);
}

int volume_changeable(const struct volume *volume)
{
    if (!volume->options.keyring && !volume->super.replica)
        return -ENOKEY;
    return volume->options.read_only || volume->failure ? -EROFS : 0;
}

int explain(struct problem *problem, int error)
{
    switch (-error) {
    case 0:
        return 0;
    case ENOKEY:
        return problem_set(problem, error,
                           "this needs the volume's key; give it with --key-file, "
                           "or load it with `redoubt key load`");
    case EROFS:
        return problem_set(problem, error,
                           "the volume is read-only; if a write to its disk failed, "
                           "see the log, mend the cause and restart the server");
    case ESTALE:
        return problem_set(problem, error,
                           "that snapshot or clone was deleted or rolled back from "
                           "meanwhile; see `redoubt snapshot list`");
    case ENOSPC:
        return problem_set(problem, error,
                           "the volume or the filesystem under it is full; delete snapshots, free "
                           "space on the host, or use `redoubt resize --capacity`");
    case EBADMSG:
        return problem_set(problem, error, "the volume's metadata is damaged; run `redoubt scrub`");
    case EMLINK:
        return problem_set(problem, error, "a volume holds at most %u snapshots; delete some first",
                           SNAPSHOTS_MAX);
    case ENOMEM:
        return problem_set(problem, error, "out of memory; free some, or use a smaller cache");
    default:
        return problem_set(problem, error,
                           "the backing store failed: %s; check the disk and the log",
                           error_text(error));
    }
}

int volume_fail(struct volume *volume, int error, const char *doing)
{
    assert(volume_is_locked(volume));
    if (!volume->failure) {
        volume->failure = error;
        report(&volume->reporter,
               "%s failed: %s; the volume is read-only until it is opened again, and what was "
               "flushed is safe",
               doing, error_text(error));
        pthread_cond_broadcast(&volume->progress);
    }
    return error;
}

unsigned reader_enter(struct volume *volume)
{
    assert(volume_is_locked(volume));
    const unsigned ticket = open_generation(volume) % 2;
    volume->readers[ticket]++;
    return ticket;
}

void reader_leave(struct volume *volume, unsigned ticket)
{
    assert(volume_is_locked(volume));
    if (--volume->readers[ticket] == 0 && ticket != open_generation(volume) % 2 &&
        volume->checkpoint.phase == CHECKPOINT_RELEASE) {
        pthread_cond_broadcast(&volume->progress);
        pthread_cond_signal(&volume->work);
    }
}

/* No reader is counted: a page that was reused meanwhile just fails its hash. */
static bool fetch(struct volume *volume, const struct miss *miss)
{
    _Alignas(IO_ALIGNMENT) uint8_t page[PAGE_BYTES];
    unlock_untrimmed(volume);
    const bool good = node_read(&volume->cache, miss, 0, page);
    volume_lock(volume);
    if (good)
        cache_add(&volume->cache, miss, page);
    return good;
}

int volume_look_up(struct volume *volume, int (*lookup)(struct volume *, void *, struct miss *),
                   void *argument)
{
    assert(volume_is_locked(volume));
    for (unsigned misses = 0; misses < LOOKUP_MISSES_MAX; misses++) {
        struct miss miss;
        const int result = lookup(volume, argument, &miss);
        if (result != -EAGAIN)
            return result;
        if (!fetch(volume, &miss))
            break;
    }
    /* Under the lock, this tries both copies, reports damage and is sure to end. */
    return lookup(volume, argument, NULL);
}

static void init_locks(struct volume *volume)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&volume->work, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_cond_init(&volume->progress, NULL);
    pthread_cond_init(&volume->range_unlocked, NULL);
    pthread_cond_init(&volume->journal.written, NULL);
    /* It is held for well under a microsecond as a rule, far less than it takes to fall asleep. */
    volume->mutex = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
}

static int load(struct volume *volume)
{
    const struct superblock *super = &volume->super;
    int error =
        cache_init(&volume->cache, volume->io, &volume->reporter, volume->options.cache_bytes);
    if (error)
        return error;
    volume->cache.mark_key = super->replica ? NULL : volume->options.keyring;
    budget_join(volume);
    bitmap_init(&volume->allocator.bitmap, &volume->cache, &super->geometry, &super->bitmap,
                super->groups_reached);
    volume->allocator.generation = super->generation + 1;
    error = catalog_load(&volume->catalog, &volume->allocator, super);
    if (!error)
        error = master_keys_load(volume) ?: heads_load(volume);
    if (!error && volume_changeable(volume) == 0)
        error = journal_init(volume);
    return error;
}

int volume_new(struct io *io, const struct volume_options *options, const struct superblock *super,
               struct volume **made)
{
    struct volume *volume = aligned_alloc(_Alignof(struct volume), sizeof *volume);
    if (!volume)
        return -ENOMEM;
    memset(volume, 0, sizeof *volume);
    init_locks(volume);
    workspaces_init(&volume->workspaces, options->keyring);
    TAILQ_INIT(&volume->range_locks);
    volume->io = options->combine_writes ? io_combiner_new(io) : io;
    volume->options = *options;
    if (!options->cache_bytes)
        volume->options.cache_bytes = VOLUME_CACHE_DEFAULT;
    volume->reporter.log = options->log;
    volume->reporter.context = options->context;
    volume->super = *super;
    volume->size = super->size;
    volume->may_reap = true;
    volume->puncher.swept_at_ms = volume->checkpoint.frozen_at_ms = volume_clock(volume, NULL);
    volume->puncher.swept_generation = super->generation;

    const int error = volume->io ? load(volume) : -ENOMEM;
    if (error)
        volume_free(volume);
    else
        *made = volume;
    return error;
}

void volume_free(struct volume *volume)
{
    for (unsigned i = 0; i < volume->head_count; i++)
        tree_abandon(&volume->cache, &volume->heads[i].map);
    catalog_destroy(&volume->catalog);
    allocator_destroy(&volume->allocator);
    cache_destroy(&volume->cache);
    budget_leave(volume);
    workspaces_destroy(&volume->workspaces);
    journal_destroy(&volume->journal);
    keyring_free(volume->whole_keyring);
    if (volume->io && volume->options.combine_writes)
        volume->io->ops->close(volume->io);
    pthread_cond_destroy(&volume->journal.written);
    pthread_cond_destroy(&volume->work);
    pthread_cond_destroy(&volume->progress);
    pthread_cond_destroy(&volume->range_unlocked);
    pthread_mutex_destroy(&volume->mutex);
    free(volume);
}
