/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A write is admitted and given its pages under the lock, sealed and written without it, and then
 * installed: bitmap bits, birth and pointer together, so a checkpoint sees all of it or none.
 */
#include "store/write.h"

#include "store/api/blocks.h"
#include "store/checkpoint.h"
#include "store/head.h"
#include "store/host.h"
#include "store/journal.h"
#include "store/memory.h"

#include <errno.h>
#include <inttypes.h>

#define STRAY_BLOCKS_MAX 4U
#define SALT_BLOCKS 65536U /* 256 MiB under one subkey */

/* A new head takes no writes until its record is durable: the journal could not name it. */
int write_admit(struct volume *volume, struct version_id head, enum urgency urgency, uint64_t pages,
                unsigned flags)
{
    const struct catalog_entry *entry = catalog_entry(&volume->catalog, head);
    if (!entry || !kind_is_head(entry->kind))
        return -ESTALE;
    const uint64_t born = entry->generation;
    if (flags & STORE_NO_WAIT)
        return born <= volume->super.generation && reserve_can_spare(volume, pages) ? 0
                                                                                    : -EWOULDBLOCK;
    if (born > volume->super.generation && checkpoint_through(volume, born) != 0)
        return volume->failure ? -EROFS : -ENOSPC;
    if (urgency == URGENCY_WRITE)
        pages += lease_cushion_to_leave(volume, head, pages);
    const int error = reserve_wait(volume, urgency, pages);
    if (urgency == URGENCY_WRITE && error == -ENOSPC && !volume->full) {
        volume->full = true;
        report(&volume->reporter, "the volume or the filesystem under it is full; delete "
                                  "snapshots, free space on the host, or raise the capacity");
    }
    return error;
}

static uint64_t count_sectors(const struct chunk *chunk)
{
    uint64_t sectors = 0;
    for (unsigned i = 0; i < chunk->count; i++)
        sectors += seal_sectors(&chunk->workspace->pointers[i].seal);
    return sectors;
}

/* A short write that continues no other has no neighbours to be read with, and may go anywhere. */
static bool note_whether_stray(struct volume *volume, const struct chunk *chunk)
{
    const uint64_t last = volume->last_written_block;
    volume->last_written_block = chunk->block;
    return chunk->count <= STRAY_BLOCKS_MAX &&
           max_u64(last, chunk->block) - min_u64(last, chunk->block) > CHUNK_BLOCKS;
}

/* Packs the blocks into extents, none across the end of one. Each page gets at least one. */
static int reserve_pages(struct volume *volume, const struct chunk *chunk)
{
    struct workspace *workspace = chunk->workspace;
    const bool stray = note_whether_stray(volume, chunk);
    uint64_t sectors_left = count_sectors(chunk);
    uint8_t *room = workspace->buffer;
    uint64_t sector = 0;
    uint64_t end = 0;
    for (unsigned i = 0; i < chunk->count; i++) {
        struct pointer *pointer = &workspace->pointers[i];
        const uint64_t sectors = seal_sectors(&pointer->seal);
        if (sectors == 0)
            continue;
        if (sector + sectors > end) {
            struct extent *extent = &workspace->extents[workspace->extent_count];
            const uint32_t pages = divide_up(sectors_left, PAGE_SECTORS);
            const int error = stray ? allocator_reserve_gap(&volume->allocator, pages, extent)
                                    : allocator_reserve(&volume->allocator, pages, extent);
            if (error)
                return error;
            room += (end - sector) * SECTOR_BYTES;
            sector = extent->page * PAGE_SECTORS;
            end = sector + extent->pages * PAGE_SECTORS;
            workspace->runs[workspace->extent_count++] =
                (struct io_run){extent->page * PAGE_BYTES, extent->pages * PAGE_BYTES, room};
        }
        pointer->sector = sector;
        workspace->stored[i] = room;
        room += sectors * SECTOR_BYTES;
        sector += sectors;
        sectors_left -= sectors;
    }
    return 0;
}

static int take_salt(struct volume *volume, unsigned blocks, uint64_t *salt)
{
    if (volume->salt_blocks_left < blocks) {
        const int error = random_bytes(&volume->salt, sizeof volume->salt);
        if (error)
            return error;
        volume->salt_blocks_left = SALT_BLOCKS;
    }
    volume->salt_blocks_left -= blocks;
    *salt = volume->salt;
    return 0;
}

/* Fills the runs with ciphertext, and with zeros between. */
static int fill_runs(const struct chunk *chunk, uint64_t salt, unsigned flags)
{
    struct workspace *workspace = chunk->workspace;
    uint8_t nonce[SEAL_NONCE_BYTES] = {0};
    uint8_t *filled = workspace->buffer;
    int error = flags & STORE_SEALED ? 0 : random_bytes(nonce, sizeof nonce);
    for (unsigned i = 0; !error && i < chunk->count; i++) {
        struct seal *seal = &workspace->pointers[i].seal;
        uint8_t *stored = workspace->stored[i];
        if (seal_is_hole(seal))
            continue;
        memset(filled, 0, stored - filled);
        filled = stored + seal->length;
        if (flags & STORE_SEALED) {
            memcpy(stored, workspace->source[i], seal->length);
            continue;
        }
        seal->epoch = sealer_epoch(workspace->sealer);
        seal->salt = salt;
        memcpy(seal->nonce, nonce, sizeof nonce);
        seal_next_nonce(nonce);
        error =
            sealer_seal(workspace->sealer, seal, chunk->block + i, workspace->source[i], stored);
    }
    const struct io_run *last = &workspace->runs[workspace->extent_count - 1];
    memset(filled, 0, (uint8_t *)last->buffer + last->length - filled);
    return error;
}

static int write_runs(struct volume *volume, const struct chunk *chunk, uint64_t salt,
                      unsigned flags)
{
    assert(!volume_is_locked(volume));
    struct workspace *workspace = chunk->workspace;
    if (workspace->extent_count == 0)
        return 0;
    unsigned waits = 0;
    int error;
    do
        error = fill_runs(chunk, salt, flags);
    while (error == -ENOMEM && memory_wait(&waits));
    if (!error)
        error = volume->io->ops->write(volume->io, workspace->runs, workspace->extent_count);
    if (io_lacks_room(error)) {
        host_note_refusal(volume);
        return -ENOSPC;
    }
    if (error)
        report(&volume->reporter, "cannot write the blocks at offset %" PRIu64 ": %s",
               chunk->block * BLOCK_BYTES, error_text(error));
    return !error || error == -ENOMEM ? error : -EIO;
}

static int install(struct volume *volume, const struct chunk *chunk)
{
    const struct pointer *pointers = chunk->workspace->pointers;
    struct head *head;
    head_fetch_leaves(volume, chunk->version, chunk->block, chunk->count);
    int error = head_for_writing(volume, chunk->version, &head);
    if (!error)
        error = head_install(volume, head, chunk->block, chunk->count, pointers);
    if (error)
        return report_damaged_map(volume, error, chunk->block);
    journal_append(volume, head->id, chunk->block, chunk->count, pointers);
    checkpoint_request_if_due(volume);
    return 0;
}

static uint64_t count_stored(const struct chunk *chunk)
{
    uint64_t blocks = 0;
    for (unsigned i = 0; i < chunk->count; i++)
        blocks += !seal_is_hole(&chunk->workspace->pointers[i].seal);
    return blocks;
}

int chunk_store(struct volume *volume, const struct chunk *chunk, unsigned flags)
{
    struct workspace *workspace = chunk->workspace;
    const uint64_t blocks = count_stored(chunk);
    const uint64_t map_pages = map_change_pages(chunk->block, chunk->count);
    uint64_t salt = 0;
    workspace->extent_count = 0;
    if (blocks > 0 && host_admit_write(volume) != 0)
        return -ENOSPC;

    volume_lock(volume);
    int error = write_admit(volume, chunk->version, blocks ? URGENCY_WRITE : URGENCY_TRIM,
                            blocks + map_pages, flags);
    if (!error)
        error = take_salt(volume, blocks, &salt);
    if (!error)
        error = reserve_pages(volume, chunk);
    if (!error) {
        volume->promised_pages += map_pages;
        volume_unlock(volume);
        error = write_runs(volume, chunk, salt, flags);
        volume_lock(volume);
        if (!error)
            error = install(volume, chunk);
        volume->promised_pages -= map_pages;
    }
    for (unsigned i = 0; i < workspace->extent_count; i++)
        allocator_unreserve(&volume->allocator, workspace->extents[i], !error);
    volume_unlock(volume);
    return error;
}

static int mark_blocks(struct volume *volume, const struct chunk *chunk)
{
    int error = volume_changeable(volume);
    for (unsigned i = 0; !error && i < chunk->count; i++) {
        const struct pointer *pointer = &chunk->workspace->pointers[i];
        if (!seal_is_hole(&pointer->seal))
            error =
                allocator_mark(&volume->allocator, pointer->sector, seal_sectors(&pointer->seal));
    }
    return error;
}

/* As urgent as a trim: a full volume must be mendable, but not out of its recovery reserve. */
int chunk_store_unlinked(struct volume *volume, const struct chunk *chunk)
{
    struct workspace *workspace = chunk->workspace;
    workspace->extent_count = 0;
    volume_lock(volume);
    int error = reserve_wait(volume, URGENCY_TRIM, count_stored(chunk));
    if (!error)
        error = reserve_pages(volume, chunk);
    if (!error) {
        volume_unlock(volume);
        error = write_runs(volume, chunk, 0, STORE_SEALED);
        volume_lock(volume);
    }
    if (!error)
        error = mark_blocks(volume, chunk);
    for (unsigned i = 0; i < workspace->extent_count; i++)
        allocator_unreserve(&volume->allocator, workspace->extents[i], !error);
    volume_unlock(volume);
    return error;
}

int chunk_write(struct volume *volume, const struct chunk *chunk,
                const struct range_lock *range_lock, const uint8_t *plain, unsigned flags)
{
    workspace_prepare(chunk->workspace, plain, chunk->count, range_lock->cipher,
                      range_lock->compress);
    return chunk_store(volume, chunk, flags);
}

/* Writes whole blocks, or merges a part of one with the rest of it. `data` NULL means zeros. */
static int write_piece(struct volume *volume, struct chunk *chunk, const uint8_t *data,
                       uint64_t length, uint64_t offset)
{
    chunk->block = offset / BLOCK_BYTES;
    chunk->count = divide_up(length, BLOCK_BYTES);
    struct range_lock range_lock = {
        .head = chunk->version, .block = chunk->block, .count = chunk->count};
    volume_lock(volume);
    range_lock_take(volume, &range_lock);
    volume_unlock(volume);

    int error = 0;
    if (length < BLOCK_BYTES) {
        uint8_t *whole = chunk->workspace->block;
        error = chunk_read(volume, chunk, whole);
        if (data)
            memcpy(whole + offset % BLOCK_BYTES, data, length);
        else
            memset(whole + offset % BLOCK_BYTES, 0, length);
        data = whole;
    }
    if (!error)
        error = chunk_write(volume, chunk, &range_lock, data, 0);

    volume_lock(volume);
    range_lock_release(volume, &range_lock);
    volume_unlock(volume);
    return error;
}

int write_range(struct volume *volume, struct version_id head, const uint8_t *data, uint64_t length,
                uint64_t offset)
{
    struct chunk chunk = {.version = head};
    if (length == 0)
        return 0;
    int error = workspace_take(&volume->workspaces, &chunk.workspace);
    if (error)
        return error;
    for (uint64_t done = 0, piece; !error && done < length; done += piece) {
        piece = next_piece(chunk.workspace, length - done, offset + done);
        /* Only a piece that covers a lost leaf can replace it, so none ends inside one needlessly.
         */
        if (piece == chunk.workspace->piece_blocks * BLOCK_BYTES &&
            length - done >= piece + BLOCK_BYTES)
            piece -= (offset + done) % (LEAF_BLOCKS * BLOCK_BYTES);
        error = write_piece(volume, &chunk, data ? data + done : NULL, piece, offset + done);
    }
    workspace_return(&volume->workspaces, chunk.workspace);
    return error;
}

int volume_write(struct volume *volume, struct version_id head, const void *buffer, uint64_t length,
                 uint64_t offset)
{
    int error = request_check(volume, head, length, offset, true);
    if (!error)
        error = write_range(volume, head, buffer, length, offset);
    volume->bytes_written += error ? 0 : length;
    return error;
}
