/* SPDX-License-Identifier: BSD-3-Clause */
/* Where and when pages reach the disk: copies apart, gaps filled, small writes together. */
#include "common/bytes.h"
#include "io/combiner.h"
#include "tests/lib/tap.h"
#include "tests/sim/anatomy.h"
#include "tests/sim/ledger.h"

#include <errno.h>
#include <stdlib.h>

#define REGION_PAGES 96U
#define FLUSHES 600U
#define GAPPED_BLOCKS 32768U
#define NEW_BLOCKS 8192U

static _Alignas(IO_ALIGNMENT) uint8_t pages[REGION_PAGES][PAGE_BYTES];

static void create_as_for_users(struct rig *rig)
{
    struct volume_spec spec = rig_spec(1024 * MIB);
    spec.capacity = 1024 * MIB;
    spec.journal_pages = spec.group_pages = spec.recovery_pages = 0;
    rig_create(rig, &spec);
}

static void write_unflushed(struct rig *rig, uint64_t block)
{
    stamp_fill(pages[0], BLOCK_BYTES, block * BLOCK_BYTES, 1);
    tap_require(volume_write(rig->volume, rig_find(rig, VERSION_HEAD, NULL), pages[0], BLOCK_BYTES,
                             block * BLOCK_BYTES) == 0);
}

static void write_and_flush(struct rig *rig, uint64_t block)
{
    write_unflushed(rig, block);
    tap_require(volume_flush(rig->volume) == 0);
}

static void test_copies_lie_apart(void)
{
    static struct anatomy anatomy;
    struct rig rig;
    unsigned copies = 0, near = 0;
    create_as_for_users(&rig);
    for (unsigned round = 0; round < 20; round++) {
        write_and_flush(&rig, round * 5000);
        tap_require(volume_checkpoint(rig.volume, NULL) == 0);
        anatomy_survey(&anatomy, rig.disk);
        for (const struct part *part = anatomy.parts; part < anatomy.parts + anatomy.count;
             part++) {
            if (part->kind != PART_CATALOG && part->kind != PART_MAP_INTERIOR)
                continue;
            copies++;
            near += llabs((int64_t)(part->page - part->twin)) * PAGE_BYTES < MIB / 2;
        }
    }
    tap_ok(copies > 0 && near == 0, "of %u copies of nodes, %u lie near their twin", copies, near);
    rig_free(&rig);
}

static uint64_t count_pages_ever_written(struct disk *disk)
{
    uint64_t count = 0;
    for (uint64_t page = 0; page < disk_pages(disk); page++)
        count += disk_peek(disk, page) != NULL;
    return count;
}

/* How many untouched pages are taken, when new blocks that far apart follow the making of gaps. */
static uint64_t growth_beside_gaps(uint64_t stride)
{
    struct rig rig;
    create_as_for_users(&rig);
    const struct version_id head = rig_find(&rig, VERSION_HEAD, NULL);
    for (uint64_t block = 0; block < GAPPED_BLOCKS; block++)
        write_unflushed(&rig, block);
    for (uint64_t block = 0; block < GAPPED_BLOCKS; block += 3)
        tap_require(volume_zero(rig.volume, head, BLOCK_BYTES, block * BLOCK_BYTES) == 0);
    tap_require(volume_checkpoint(rig.volume, NULL) == 0);

    const uint64_t before = count_pages_ever_written(rig.disk);
    for (uint64_t i = 0; i < NEW_BLOCKS; i++)
        write_unflushed(&rig, GAPPED_BLOCKS + i * stride % (2 * GAPPED_BLOCKS));
    const uint64_t growth = count_pages_ever_written(rig.disk) - before;
    tap_require(rig_audits_clean(&rig));
    rig_free(&rig);
    return growth;
}

static void test_gaps(void)
{
    const unsigned scattered = growth_beside_gaps(1001), ordered = growth_beside_gaps(1);
    tap_ok(scattered < NEW_BLOCKS / 10, "scattered small writes fill gaps (%u pages more)",
           scattered);
    tap_ok(ordered > NEW_BLOCKS * 9 / 10, "small writes in order take long runs (%u)", ordered);
}

static void test_priming(void)
{
    struct rig rig;
    create_as_for_users(&rig);
    const uint64_t before = disk_counts(rig.disk).pages_written;
    for (unsigned block = 0; block < FLUSHES; block++)
        write_and_flush(&rig, block);
    const uint64_t primed = disk_counts(rig.disk).pages_written - before - 2 * FLUSHES;
    tap_ok(primed >= 2 * FLUSHES && primed <= 3 * FLUSHES,
           "frequent flushes have their blocks and batches written ahead, once (%u pages)",
           (unsigned)primed);

    rig_cut(&rig, &(struct dice){1});
    tap_require(rig_open(&rig) == 0);
    unsigned intact = 0;
    for (uint64_t block = 0; block < FLUSHES; block++) {
        const struct cell cell = {.offset = block * BLOCK_BYTES, .length = BLOCK_BYTES};
        intact += volume_read(rig.volume, rig_find(&rig, VERSION_HEAD, NULL), pages[0], cell.length,
                              cell.offset) == 0 &&
                  cell_shows(&cell, pages[0], 1, 1);
    }
    tap_is(intact, FLUSHES, "... and all survive a power cut");
    rig_free(&rig);
}

/* Each page is filled with one value, which `model` follows. */
static int write_values(struct io *io, uint8_t *model, unsigned first, unsigned count,
                        uint8_t value)
{
    memset(pages, value, count * PAGE_BYTES);
    const int error = io_write(io, first * PAGE_BYTES, pages, count * PAGE_BYTES);
    if (!error)
        memset(model + first, value, count);
    return error;
}

static bool shows_values(struct io *io, const uint8_t *model, unsigned first, unsigned count)
{
    bool same = io_read(io, first * PAGE_BYTES, pages, count * PAGE_BYTES) == 0;
    for (unsigned i = 0; i < count; i++)
        same &= pages[i][0] == model[first + i] && pages[i][PAGE_BYTES - 1] == model[first + i];
    return same;
}

static void test_combiner_against_model(struct io *io, struct disk *disk, uint8_t *model)
{
    struct dice dice = {7};
    bool reads_hold = true, syncs_hold = true;
    for (unsigned step = 0; step < 20000; step++) {
        const unsigned count = dice_between(&dice, 1, 2 * COMBINER_WRITE_PAGES_MAX);
        const unsigned first = dice_below(&dice, REGION_PAGES - count + 1);
        if (dice_one_in(&dice, 2))
            tap_require(write_values(io, model, first, count, (uint8_t)step) == 0);
        else if (!dice_one_in(&dice, 50))
            reads_hold &= shows_values(io, model, first, count);
        else
            syncs_hold &=
                io->ops->sync(io) == 0 && shows_values(disk_io(disk), model, 0, REGION_PAGES);
    }
    tap_ok(reads_hold, "through a combiner, reads see the latest of short and long writes");
    tap_ok(syncs_hold, "... and after a sync the disk has them all");
}

static void test_combiner_failures(struct io *io, struct disk *disk, uint8_t *model)
{
    tap_require(io->ops->sync(io) == 0);
    const uint64_t before = disk_counts(disk).pages_written;
    for (unsigned page = 0; page < COMBINER_PAGES; page++)
        tap_require(write_values(io, model, page, 1, 201) == 0);
    tap_is(disk_counts(disk).pages_written - before, 0, "small writes are held");

    disk_arm(disk, DISK_FAIL_WRITE, 1);
    tap_is(write_values(io, model, COMBINER_PAGES, 1, 202), -EIO,
           "the write that finds no room learns that the disk fails");
    tap_ok(shows_values(io, model, 0, REGION_PAGES), "... what was held still reads");
    tap_ok(io->ops->sync(io) == 0 && shows_values(disk_io(disk), model, 0, REGION_PAGES),
           "... and is written once the disk is well");

    tap_require(write_values(io, model, 0, 1, 203) == 0);
    disk_arm(disk, DISK_FAIL_WRITE, 1);
    const int first_sync = io->ops->sync(io);
    tap_ok(first_sync == -EIO && io->ops->sync(io) == -EIO,
           "a sync that cannot write what is held fails, and so does the next");
}

static void test_combiner(void)
{
    uint8_t model[REGION_PAGES];
    struct disk *disk = disk_new(REGION_PAGES * PAGE_BYTES);
    struct io *io = io_combiner_new(disk_io(disk));
    tap_require(io && write_values(io, model, 0, REGION_PAGES, 0) == 0);
    test_combiner_against_model(io, disk, model);
    test_combiner_failures(io, disk, model);
    io->ops->close(io);
    disk_free(disk);
}

int main(void)
{
    test_copies_lie_apart();
    test_gaps();
    test_priming();
    test_combiner();
    return tap_done();
}
