/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/journal.h"

#include "store/api/blocks.h"
#include "store/batch.h"
#include "store/checkpoint.h"
#include "store/host.h"
#include "store/prezero.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define BATCH_PAGES_MAX 2048U

/*
 * Recovery reads every block of the last batch, since one sync covers both and either may have
 * been cut short. Above this many blocks, a second sync is cheaper and keeps recovery quick.
 */
#define UNSYNCED_BLOCKS_MAX 4096U

#define BUFFER_BYTES (BATCH_PAGES_MAX * PAGE_BYTES)

static size_t affordable_bytes(const struct volume *volume)
{
    const uint64_t pages = min_u64(max_u64(volume->cache.limit / 32, 8), BATCH_PAGES_MAX);
    return min_u64(volume->super.geometry.journal_pages / 2, pages) * PAGE_BYTES;
}

/* Only the part that is used takes memory, so the room for entries can follow the cache's size. */
static uint8_t *map_buffer(void)
{
    void *buffer =
        mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (buffer == MAP_FAILED)
        return NULL;
    (void)madvise(buffer, BUFFER_BYTES, MADV_NOHUGEPAGE);
    return buffer;
}

int journal_init(struct volume *volume)
{
    struct journal *journal = &volume->journal;
    journal->next = volume->super.journal_start;
    journal->oldest_position = journal->next.position;
    journal->entry_room = affordable_bytes(volume) - BATCH_HEADER_BYTES;
    journal->pending = map_buffer();
    journal->outgoing = map_buffer();
    return journal->pending && journal->outgoing ? 0 : -ENOMEM;
}

void journal_destroy(struct journal *journal)
{
    if (journal->pending)
        munmap(journal->pending, BUFFER_BYTES);
    if (journal->outgoing)
        munmap(journal->outgoing, BUFFER_BYTES);
}

void journal_fit(struct volume *volume)
{
    struct journal *journal = &volume->journal;
    if (!journal->pending)
        return;
    const size_t bytes =
        max_u64(affordable_bytes(volume), batch_pages(journal->pending_bytes) * PAGE_BYTES);
    const size_t room = bytes - BATCH_HEADER_BYTES;
    if (room < journal->entry_room) {
        if (journal->writing)
            return;
        const size_t kept = divide_up(bytes, (uint64_t)getpagesize()) * (size_t)getpagesize();
        (void)madvise(journal->pending + kept, BUFFER_BYTES - kept, MADV_DONTNEED);
        (void)madvise(journal->outgoing, BUFFER_BYTES, MADV_DONTNEED);
    }
    journal->entry_room = room;
}

static void append(struct volume *volume, const struct entry *entry, const struct pointer *pointers)
{
    assert(volume_is_locked(volume));
    struct journal *journal = &volume->journal;
    journal->changes++;
    /* A replica has no key to sign a batch with, and resumes from its last checkpoint. */
    if (volume->super.replica)
        return;
    if (entry_bytes(entry) > journal->entry_room - journal->pending_bytes) {
        journal->overflowed_generation = entry->generation;
        return;
    }
    entry_encode(entry, pointers, journal->pending + BATCH_HEADER_BYTES + journal->pending_bytes);
    journal->pending_bytes += entry_bytes(entry);
    journal->pending_blocks += pointers ? entry->count : 0;
}

void journal_append(struct volume *volume, struct version_id head, uint64_t block, uint32_t count,
                    const struct pointer *pointers)
{
    const struct entry entry = {.serial = head.serial,
                                .generation = open_generation(volume),
                                .block = block,
                                .count = count,
                                .holes = !pointers};
    append(volume, &entry, pointers);
}

void journal_append_lease(struct volume *volume, struct version_id head, struct lease lease)
{
    const struct entry entry = {.serial = head.serial,
                                .generation = open_generation(volume),
                                .sets_lease = true,
                                .lease = lease};
    append(volume, &entry, NULL);
}

void journal_freeze(struct journal *journal)
{
    journal->frozen_bytes = journal->pending_bytes;
    journal->frozen_blocks = journal->pending_blocks;
    journal->frozen_changes = journal->changes;
}

void journal_pass(struct journal *journal, uint64_t position)
{
    uint8_t *entries = journal->pending + BATCH_HEADER_BYTES;
    journal->pending_bytes -= journal->frozen_bytes;
    journal->pending_blocks -= journal->frozen_blocks;
    memmove(entries, entries + journal->frozen_bytes, journal->pending_bytes);
    journal->frozen_bytes = journal->frozen_blocks = 0;
    journal->durable_changes = max_u64(journal->durable_changes, journal->frozen_changes);
    journal->oldest_position = position;
}

static bool has_overflowed(const struct volume *volume)
{
    return volume->journal.overflowed_generation > volume->super.generation;
}

static uint64_t ring_pages_used(const struct journal *journal)
{
    return journal->next.position - journal->oldest_position;
}

bool journal_needs_checkpoint(const struct volume *volume)
{
    const struct journal *journal = &volume->journal;
    return has_overflowed(volume) || journal->pending_bytes > journal->entry_room / 4 * 3 ||
           ring_pages_used(journal) > volume->super.geometry.journal_pages / 2;
}

static bool can_write_batch(const struct volume *volume)
{
    const struct journal *journal = &volume->journal;
    return !volume->super.replica && !has_overflowed(volume) &&
           ring_pages_used(journal) + batch_pages(journal->pending_bytes) <=
               volume->super.geometry.journal_pages;
}

/* Called without the lock. What it reads of the superblock is fixed while the volume is open. */
static int store_batch(struct volume *volume, const struct batch *batch, uint8_t *pages,
                       uint64_t position)
{
    assert(!volume_is_locked(volume));
    struct io *io = volume->io;
    struct io_run runs[2];
    const size_t count =
        ring_runs(&volume->super.geometry, position, batch_pages(batch->entry_bytes), pages, runs);
    int error = batch_sign(pages, batch, volume->super.journal_seed, volume->options.keyring);
    if (!error && batch->data_synced)
        error = io->ops->sync(io);
    if (!error)
        error = io->ops->write(io, runs, count);
    return error ? error : io->ops->sync(io);
}

/* May wait. */
static void write_batch(struct volume *volume)
{
    assert(volume_is_locked(volume));
    struct journal *journal = &volume->journal;
    const struct batch batch = {journal->next.sequence++, journal->pending_bytes,
                                journal->pending_blocks > UNSYNCED_BLOCKS_MAX};
    const uint64_t position = journal->next.position;
    const uint64_t changes = journal->changes;
    uint8_t *pages = journal->pending;
    journal->pending = journal->outgoing;
    journal->outgoing = pages;
    journal->pending_bytes = journal->frozen_bytes = 0;
    journal->pending_blocks = journal->frozen_blocks = 0;
    journal->next.position += batch_pages(batch.entry_bytes);
    journal->writing = true;

    volume_unlock(volume);
    const int error = store_batch(volume, &batch, pages, position);
    volume_lock(volume);

    journal->writing = false;
    if (io_lacks_room(error)) {
        /* No batch may follow the gap, so a checkpoint has to take the journal past it. */
        journal->overflowed_generation = open_generation(volume);
        host_note_refusal(volume);
    } else if (error) {
        volume_fail(volume, error, "writing the journal");
    } else {
        journal->durable_changes = max_u64(journal->durable_changes, changes);
    }
    pthread_cond_broadcast(&journal->written);
    checkpoint_request_if_due(volume);
}

/* Keeps other flushes from the ring meanwhile. May wait. */
static void prepare_for_batch(struct volume *volume)
{
    struct journal *journal = &volume->journal;
    journal->writing = true;
    prezero_step(volume);
    journal->writing = false;
    pthread_cond_broadcast(&journal->written);
}

int volume_flush(struct volume *volume)
{
    struct journal *journal = &volume->journal;
    volume_lock(volume);
    const uint64_t changes = journal->changes;
    volume->flushes++;
    if (journal->durable_changes < changes && !journal->writing && can_write_batch(volume) &&
        !volume->failure)
        prepare_for_batch(volume);
    int error = 0;
    while (journal->durable_changes < changes && !volume->failure && !error) {
        if (journal->writing)
            pthread_cond_wait(&journal->written, &volume->mutex);
        else if (can_write_batch(volume))
            write_batch(volume);
        else
            error = checkpoint_advance(volume);
    }
    if (!error && journal->durable_changes < changes)
        error = -EIO;
    volume_unlock(volume);
    return error;
}
