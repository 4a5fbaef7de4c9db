/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Recovery from the journal. It allocates nothing, and what it frees is held back as ever, so every
 * address that the journal names is safe until the checkpoint that follows is durable.
 */
#include "store/batch.h"
#include "store/head.h"
#include "store/journal.h"

#include <errno.h>
#include <stdlib.h>

/* More later headers than this, none of them authentic, are no accident. */
#define FALSE_HEADERS_MAX 16

struct replay {
    struct volume *volume;
    struct workspace *workspace;
    uint8_t *ring; /* turned, so that the checkpoint's position comes first */
    uint64_t pages;
    uint64_t last; /* where the last good batch starts */
    uint64_t end;  /* and ends */
    uint64_t next_sequence;
    bool unreadable; /* some page was, and is zeros here */
    bool skipped;    /* some entry, because the caller allowed it */
};

typedef int entry_action(struct replay *replay, const struct entry *entry);

static void read_ring(struct replay *replay)
{
    const struct superblock *super = &replay->volume->super;
    struct io *io = replay->volume->io;
    const uint64_t start = super->journal_start.position;
    struct io_run runs[2];
    const size_t count = ring_runs(&super->geometry, start, replay->pages, replay->ring, runs);
    if (io->ops->read(io, runs, count) == 0)
        return;
    for (uint64_t page = 0; page < replay->pages; page++) {
        ring_runs(&super->geometry, start + page, 1, replay->ring + page * PAGE_BYTES, runs);
        if (io->ops->read(io, runs, 1) != 0) {
            memset(runs[0].buffer, 0, PAGE_BYTES);
            replay->unreadable = true;
        }
    }
}

static bool peek(const struct replay *replay, uint64_t page, struct batch *batch)
{
    return page < replay->pages &&
           batch_peek(replay->ring + page * PAGE_BYTES, replay->volume->super.journal_seed, batch);
}

static bool is_authentic(const struct replay *replay, uint64_t page, const struct batch *batch)
{
    return batch_is_authentic(replay->ring + page * PAGE_BYTES, replay->pages - page, batch,
                              replay->volume->options.keyring);
}

static void find_end(struct replay *replay)
{
    struct batch batch;
    while (peek(replay, replay->end, &batch) && batch.sequence == replay->next_sequence &&
           is_authentic(replay, replay->end, &batch)) {
        replay->last = replay->end;
        replay->end += batch_pages(batch.entry_bytes);
        replay->next_sequence++;
    }
}

/* A batch is only written once the one before it is durable, so no crash leaves a gap. */
static bool has_batch_beyond_end(const struct replay *replay)
{
    unsigned false_headers = 0;
    for (uint64_t page = replay->end; page < replay->pages; page++) {
        struct batch batch;
        if (peek(replay, page, &batch) && batch.sequence >= replay->next_sequence &&
            (is_authentic(replay, page, &batch) || ++false_headers > FALSE_HEADERS_MAX))
            return true;
    }
    return false;
}

static int each_entry(struct replay *replay, uint64_t page, const struct batch *batch,
                      entry_action *action)
{
    const uint8_t *entries = replay->ring + page * PAGE_BYTES + BATCH_HEADER_BYTES;
    struct entry entry;
    for (size_t at = 0; at < batch->entry_bytes; at += entry_bytes(&entry)) {
        if (!entry_decode(entries + at, batch->entry_bytes - at, &entry) ||
            (!entry.holes && !entry_pointers(&entry, replay->workspace->pointers)))
            return -EUCLEAN;
        const bool checkpointed = entry.generation <= replay->volume->super.generation;
        const int error = checkpointed ? 0 : action(replay, &entry);
        if (error)
            return error;
    }
    return 0;
}

/* -EBADMSG if the blocks never arrived. Blocks that cannot be read may have, and are an error. */
static int verify_entry(struct replay *replay, const struct entry *entry)
{
    struct workspace *workspace = replay->workspace;
    struct io *io = replay->volume->io;
    uint64_t bytes;
    if (entry->holes || entry->sets_lease)
        return 0;
    int error = io->ops->size(io, &bytes);
    if (error)
        return error;
    for (unsigned i = 0; i < entry->count; i++)
        if (divide_up(workspace->pointers[i].sector * SECTOR_BYTES +
                          workspace->pointers[i].seal.length,
                      PAGE_BYTES) > bytes / PAGE_BYTES)
            return -EBADMSG;
    if (workspace_load(workspace, io, entry->count) != 0)
        return -EUCLEAN;
    for (unsigned i = 0; !error && i < entry->count; i++)
        error = workspace_open(workspace, i, entry->block + i, workspace->block);
    return error;
}

static bool pointers_are_usable(const struct replay *replay, const struct entry *entry)
{
    for (unsigned i = 0; !entry->holes && i < entry->count; i++) {
        const struct pointer *pointer = &replay->workspace->pointers[i];
        if (!seal_is_hole(&pointer->seal) &&
            !page_is_usable(&replay->volume->super.geometry, pointer->sector / PAGE_SECTORS))
            return false;
    }
    return true;
}

static int apply_entry(struct replay *replay, const struct entry *entry)
{
    struct volume *volume = replay->volume;
    struct head *head = head_find(volume, entry->serial);
    uint64_t done;
    int error = 0;
    if (!head || entry->block + entry->count > divide_up(volume->size, BLOCK_BYTES) ||
        !pointers_are_usable(replay, entry))
        error = -EBADMSG;
    else if (entry->sets_lease)
        head_set_lease(head, entry->lease);
    else if (entry->holes)
        error = head_punch(volume, head, entry->block, entry->count, &done);
    else
        error = head_install(volume, head, entry->block, entry->count, replay->workspace->pointers);
    cache_trim(&volume->cache);
    if (error != -EBADMSG)
        return error;
    replay->skipped = true;
    return volume->options.discard_journal && !volume->failure ? 0 : -EUCLEAN;
}

static int drop_last_if_incomplete(struct replay *replay)
{
    struct batch batch;
    if (replay->end == 0 || !peek(replay, replay->last, &batch) || batch.data_synced)
        return 0;
    const int error = each_entry(replay, replay->last, &batch, verify_entry);
    if (error != -EBADMSG)
        return error;
    report(&replay->volume->reporter, "the journal's last batch is incomplete, and is left out");
    replay->end = replay->last;
    return 0;
}

/* Damage that the caller has chosen to live with is reported and passed over. */
static int tolerate(struct replay *replay, int error)
{
    if (error != -EUCLEAN || !replay->volume->options.discard_journal || replay->volume->failure)
        return error;
    replay->skipped = true;
    return 0;
}

static void admit_loss(struct volume *volume)
{
    report_damage(&volume->reporter, "the journal was damaged, and some flushed writes are lost; "
                                     "check the filesystem on the volume");
    for (unsigned i = 0; i < volume->head_count; i++)
        head_set_lease(&volume->heads[i], (struct lease){0});
}

static int run(struct replay *replay)
{
    read_ring(replay);
    find_end(replay);
    const bool damaged = replay->unreadable || has_batch_beyond_end(replay);
    int error = tolerate(replay, damaged ? -EUCLEAN : drop_last_if_incomplete(replay));
    struct batch batch;
    for (uint64_t page = 0; !error && page < replay->end && peek(replay, page, &batch);
         page += batch_pages(batch.entry_bytes))
        error = tolerate(replay, each_entry(replay, page, &batch, apply_entry));
    if (!error && replay->skipped)
        admit_loss(replay->volume);
    return error;
}

int journal_replay(struct volume *volume, struct problem *problem)
{
    struct replay replay = {
        .volume = volume,
        .pages = volume->super.geometry.journal_pages,
        .next_sequence = volume->super.journal_start.sequence,
    };
    replay.ring = aligned_alloc(IO_ALIGNMENT, replay.pages * PAGE_BYTES);
    int error = replay.ring ? workspace_take(&volume->workspaces, &replay.workspace) : -ENOMEM;
    if (!error) {
        volume->allocator.bitmap.replaying = true;
        error = run(&replay);
        volume->allocator.bitmap.replaying = false;
        workspace_return(&volume->workspaces, replay.workspace);
    }
    free(replay.ring);
    if (error == -EUCLEAN)
        return problem_set(
            problem, error,
            "the journal is damaged, so writes that were flushed shortly before the "
            "last stop cannot all be recovered; snapshots are not affected. If this file was "
            "copied while it was being served, copy it again; else check "
            "the disk and try again, or give those writes up with --discard-journal");
    if (error == -ENOTSUP)
        return problem_set(problem, error,
                           "the journal holds blocks in a cipher that is not "
                           "available here; see `redoubt ciphers`");
    return explain(problem, error);
}
