/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/prezero.h"

#include "store/reserve.h"

#define PRIMED_PAGES 256U
#define SMALL_BATCH_BLOCKS 16U
#define SMALL_BATCHES_IN_A_ROW 8U

static void write_zeros(struct volume *volume, uint64_t offset, uint64_t pages)
{
    static _Alignas(IO_ALIGNMENT) uint8_t zeros[PRIMED_PAGES * PAGE_BYTES];
    volume_unlock(volume);
    (void)io_write(volume->io, offset, zeros, pages * PAGE_BYTES);
    volume_lock(volume);
}

/* In its first lap, no batch has reached what lies ahead. */
static void prime_journal(struct volume *volume)
{
    const uint64_t next = volume->journal.next.position;
    const uint64_t lap = volume->super.geometry.journal_pages;
    if (next < volume->prezero.journal_until || next >= lap)
        return;
    const uint64_t pages = min_u64(PRIMED_PAGES, lap - next);
    volume->prezero.journal_until = next + pages;
    write_zeros(volume, JOURNAL_OFFSET + next * PAGE_BYTES, pages);
}

/* The pages are reserved meanwhile, like those of any write, and then handed out first. */
static void prime_free_space(struct volume *volume)
{
    struct allocator *allocator = &volume->allocator;
    struct extent extent;
    if (allocator->run.pages == 0 || allocator->run.page < allocator->fresh_from ||
        !reserve_can_spare(volume, PRIMED_PAGES) ||
        allocator_reserve(allocator, PRIMED_PAGES, &extent) != 0)
        return;
    write_zeros(volume, extent.page * PAGE_BYTES, extent.pages);
    allocator_unreserve(allocator, extent, false);
    allocator_rewind(allocator);
}

void prezero_step(struct volume *volume)
{
    struct prezero *prezero = &volume->prezero;
    const bool small = volume->journal.pending_blocks <= SMALL_BATCH_BLOCKS;
    prezero->small_batches = small ? prezero->small_batches + 1 : 0;
    if (volume->io->fixed_size || prezero->small_batches < SMALL_BATCHES_IN_A_ROW)
        return;
    prime_journal(volume);
    prime_free_space(volume);
}
