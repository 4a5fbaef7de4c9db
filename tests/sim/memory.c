/* SPDX-License-Identifier: BSD-3-Clause */
/* A volume while no allocation at all succeeds. The crash simulator has the shorter shortages. */
#include "store/memory.h"
#include "common/bytes.h"
#include "tests/lib/tap.h"
#include "tests/sim/ledger.h"
#include "tests/sim/shortage.h"

#include <errno.h>
#include <stdio.h>

#define SPECKS 4000U /* each with map nodes of its own: many times what the reserve holds */
#define STRIDE (8 * MIB)

static uint8_t block[BLOCK_BYTES];

/* Also does the background thread's work. */
static unsigned write_specks(struct rig *rig, unsigned count, uint32_t stamp)
{
    unsigned written = 0;
    for (uint64_t offset = 0; offset < count * STRIDE; offset += STRIDE) {
        stamp_fill(block, sizeof block, offset, stamp);
        written += volume_write(rig->volume, rig_find(rig, VERSION_HEAD, NULL), block, sizeof block,
                                offset) == 0;
        rig_settle(rig);
    }
    return written;
}

static unsigned read_specks(struct rig *rig, struct version_id version, uint32_t stamp)
{
    unsigned right = 0;
    for (uint64_t offset = 0; offset < SPECKS * STRIDE; offset += STRIDE)
        right += volume_read(rig->volume, version, block, sizeof block, offset) == 0 &&
                 cell_shows(&(struct cell){.offset = offset, .length = sizeof block}, block, stamp,
                            stamp);
    return right;
}

static void test_long_shortage(struct rig *rig)
{
    struct version_id snapshot = {0};
    shortage_begin(0, UINT64_MAX);
    tap_is(write_specks(rig, SPECKS, 3), SPECKS, "without any new memory, writes go on");
    tap_is(rig_snapshot(rig, "a", 0, &snapshot), 0, "... and so do snapshots");
    tap_is(read_specks(rig, snapshot, 3), SPECKS, "... and reads");
    tap_ok(version_delete(rig->volume, snapshot, NULL) == 0 &&
               volume_finish_deletions(rig->volume, NULL) == 0,
           "... and deletions");
    tap_require(shortage_refusals() > SPECKS);
    shortage_end();
    tap_ok(rig_audits_clean(rig), "... and nothing leaks");
}

static void test_growing_catalog(struct rig *rig)
{
    char name[16];
    int result = 0;
    shortage_begin(0, UINT64_MAX);
    for (unsigned i = 0; result == 0 && i < 100; i++) {
        (void)snprintf(name, sizeof name, "s%u", i);
        result = rig_snapshot(rig, name, 0, NULL);
    }
    shortage_end();
    tap_is(result, -ENOMEM, "a snapshot that needs a larger index is refused");
    tap_is(rig_snapshot(rig, name, 0, NULL), 0, "... and can be taken once there is memory");
}

static void test_reserve_used_up(struct rig *rig)
{
    static void *blocks[MEMORY_RESERVE_BLOCKS];
    struct reporter silent = {0};
    tap_require(rig_close(rig) == 0);
    shortage_begin(0, MEMORY_RESERVE_BLOCKS);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = memory_take(1, &silent);
    tap_require(rig_open(rig) == 0 && write_specks(rig, 1, 5) == 1);

    const unsigned lines = rig->log_lines;
    shortage_begin(0, 5000);
    tap_ok(rig_snapshot(rig, "late", 0, NULL) == 0 && shortage_refusals() == 5000,
           "with the reserve used up, a change waits for memory");
    tap_is(rig->log_lines - lines, 1, "... and the log says so once");
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        memory_give(blocks[i]);
}

int main(void)
{
    struct rig rig;
    struct volume_spec spec = rig_spec(SPECKS * STRIDE);
    spec.capacity = 512 * MIB;
    spec.group_pages = 0;
    rig_create(&rig, &spec);
    tap_require(write_specks(&rig, 1, 1) == 1);
    test_long_shortage(&rig);
    test_growing_catalog(&rig);
    test_reserve_used_up(&rig);
    rig_free(&rig);
    return tap_done();
}
