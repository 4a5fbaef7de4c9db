/* SPDX-License-Identifier: BSD-3-Clause */
/* A lease through power cuts: never behind a flush, and never ahead of the blocks. */
#include "common/bytes.h"
#include "tests/lib/tap.h"
#include "tests/sim/rig.h"

#include <errno.h>
#include <inttypes.h>

#define SEEDS 400
#define WRITES 120
#define WRITER 7
#define STRANGER_BLOCK WRITES
#define REQUIRED_FEATURES_AT 16

static struct version_id head_of(struct rig *rig)
{
    return rig_find(rig, VERSION_HEAD, NULL);
}

static struct lease lease_of(struct rig *rig, struct version_id head)
{
    struct lease lease;
    tap_require(volume_get_lease(rig->volume, head, &lease) == 0);
    return lease;
}

static int fill_block(struct rig *rig, struct version_id head, uint64_t block)
{
    uint8_t bytes[BLOCK_BYTES];
    memset(bytes, 1, sizeof bytes);
    return volume_write(rig->volume, head, bytes, sizeof bytes, block * BLOCK_BYTES);
}

static bool is_filled(struct rig *rig, uint64_t block)
{
    uint8_t byte;
    tap_require(volume_read(rig->volume, head_of(rig), &byte, 1, block * BLOCK_BYTES) == 0);
    return byte == 1;
}

/* Mark n covers the first n blocks. A stranger writes last. Returns the last mark flushed. */
static uint64_t write_until_cut(struct rig *rig, struct dice *dice)
{
    const struct version_id head = head_of(rig);
    uint64_t flushed = 0;
    disk_arm(rig->disk, DISK_CUT, dice_between(dice, 1, 3 * WRITES));
    for (uint64_t mark = 1; mark <= WRITES; mark++) {
        if (fill_block(rig, head, mark - 1) ||
            volume_set_lease(rig->volume, head, (struct lease){WRITER, mark}))
            return flushed;
        if (dice_one_in(dice, 4) && volume_flush(rig->volume) == 0)
            flushed = mark;
        if (dice_one_in(dice, 3))
            (void)volume_work(rig->volume);
    }
    if (volume_set_lease(rig->volume, head, (struct lease){0}) == 0 &&
        fill_block(rig, head, STRANGER_BLOCK) == 0)
        (void)volume_flush(rig->volume);
    return flushed;
}

static bool lease_fits(struct rig *rig, uint64_t flushed, unsigned *ended)
{
    const struct lease lease = lease_of(rig, head_of(rig));
    if (is_filled(rig, STRANGER_BLOCK)) {
        ++*ended;
        return lease.writer == 0;
    }
    for (uint64_t block = 0; block < lease.mark; block++)
        if (!is_filled(rig, block))
            return false;
    return lease.mark >= flushed || (lease.writer == 0 && is_filled(rig, WRITES - 1));
}

static void test_cuts(void)
{
    unsigned wrong = 0, ended = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct dice dice = {seed};
        struct volume_spec spec = rig_spec(MIB);
        struct rig rig;
        rig_create(&rig, &spec);
        const uint64_t flushed = write_until_cut(&rig, &dice);
        rig_cut(&rig, &dice);
        tap_require(rig_open(&rig) == 0);
        if (!lease_fits(&rig, flushed, &ended) && wrong++ == 0)
            tap_note("seed %" PRIu64 " fails", seed);
        rig_free(&rig);
    }
    tap_is(wrong, 0, "after each of %d power cuts, the lease fits the blocks", SEEDS);
    tap_ok(ended > 0 && ended < SEEDS, "in %u of them a stranger's write had ended it", ended);
}

static uint64_t required_features(struct rig *rig)
{
    return get_le64(disk_peek(rig->disk, 0) + REQUIRED_FEATURES_AT);
}

static void test_history(void)
{
    struct volume_spec spec = rig_spec(MIB);
    struct version_id snapshot, clone;
    struct rig rig;
    rig_create(&rig, &spec);
    const struct version_id head = head_of(&rig);
    tap_require(volume_set_lease(rig.volume, head, (struct lease){WRITER, 5}) == 0);
    tap_is(required_features(&rig), 1, "a journal with leases needs a feature");
    tap_require(rig_snapshot(&rig, "one", 0, &snapshot) == 0 && rig_close(&rig) == 0);
    tap_is(required_features(&rig), 0, "which a clean stop clears");
    tap_require(rig_open(&rig) == 0);
    tap_is(lease_of(&rig, head).mark, 5, "a lease outlasts a snapshot and a stop");

    tap_require(clone_create(rig.volume, snapshot, "copy", &clone, NULL) == 0);
    tap_is(lease_of(&rig, clone).writer, 0, "a clone does not inherit it");
    tap_require(volume_rollback(rig.volume, snapshot, &(struct snapshot_request){.name = "undo"},
                                NULL) == 0);
    tap_is(lease_of(&rig, head_of(&rig)).writer, 0, "nor does the result of a rollback");
    tap_is(volume_set_lease(rig.volume, head, (struct lease){WRITER, 6}), -ESTALE,
           "and the old head takes none");
    rig_free(&rig);
}

int main(void)
{
    test_cuts();
    test_history();
    return tap_done();
}
