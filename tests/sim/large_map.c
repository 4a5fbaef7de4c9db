/* SPDX-License-Identifier: BSD-3-Clause */
/* A map ten times the cache: what small requests cost, counted in pages and checkpoints. */
#include "store/checkpoint.h"
#include "tests/lib/tap.h"
#include "tests/sim/rig.h"

#include <inttypes.h>

#define LEAVES 2560U
#define CACHE_NODES (LEAVES / 10)
#define REQUESTS 4000U
#define RECOVERY_BYTES (220 * MIB) /* as the design promises */

static uint8_t block[BLOCK_BYTES] = {1};

static void write_in_leaf(struct rig *rig, uint64_t leaf)
{
    tap_require(volume_write(rig->volume, rig_find(rig, VERSION_HEAD, NULL), block, BLOCK_BYTES,
                             leaf * LEAF_BLOCKS * BLOCK_BYTES) == 0);
}

static void reopen(struct rig *rig, uint64_t cache_bytes)
{
    tap_require(rig_close(rig) == 0);
    rig->options.cache_bytes = cache_bytes;
    tap_require(rig_open(rig) == 0);
}

static void test_reads(struct rig *rig, struct dice *dice)
{
    const struct version_id head = rig_find(rig, VERSION_HEAD, NULL);
    const uint64_t before = disk_counts(rig->disk).pages_read;
    for (unsigned i = 0; i < REQUESTS; i++)
        tap_require(volume_read(rig->volume, head, block, BLOCK_BYTES,
                                dice_below(dice, LEAVES) * LEAF_BLOCKS * BLOCK_BYTES) == 0);
    const uint64_t nodes = disk_counts(rig->disk).pages_read - before - REQUESTS;
    tap_ok(nodes < REQUESTS, "leaves do not push out the nodes above them (%" PRIu64 " read)",
           nodes);
}

static void test_writes(struct rig *rig, struct dice *dice)
{
    const uint64_t before = rig_status(rig).checkpoints;
    uint64_t most_nodes = 0;
    for (unsigned i = 0; i < REQUESTS; i++) {
        write_in_leaf(rig, dice_below(dice, LEAVES));
        most_nodes = max_u64(most_nodes, cache_nodes(&rig->volume->cache));
    }
    const uint64_t checkpoints = rig_status(rig).checkpoints - before;
    tap_ok(checkpoints > 0 && REQUESTS / checkpoints > CACHE_NODES / 3,
           "scattered writes share large checkpoints (%" PRIu64 ")", checkpoints);
    tap_ok(most_nodes <= CACHE_NODES + CACHE_NODES_MIN, "... within the cache (%" PRIu64 " nodes)",
           most_nodes);
}

static void test_bound_for_recovery(struct rig *rig)
{
    struct volume *volume = rig->volume;
    for (uint64_t leaf = 0; leaf < LEAVES; leaf++)
        write_in_leaf(rig, leaf);
    volume_lock(volume);
    const uint64_t closing = volume->cache.dirty_nodes;
    tap_require(closing > LEAVES && checkpoint_freeze(volume) == 0 && checkpoint_step(volume));
    const uint64_t most_nodes = closing + checkpoint_dirty_limit(volume) * 3 / 2;
    volume_unlock(volume);
    tap_ok(most_nodes * sizeof(struct node) <= RECOVERY_BYTES,
           "however large the cache, what is not yet durable fits what recovery may hold");
}

int main(void)
{
    struct rig rig;
    struct dice dice = {1};
    struct volume_spec spec = rig_spec(1024 * MIB);
    spec.capacity = 1024 * MIB;
    spec.journal_pages = spec.group_pages = spec.recovery_pages = 0;
    rig_create(&rig, &spec);
    reopen(&rig, CACHE_NODES * sizeof(struct node));
    for (uint64_t leaf = 0; leaf < LEAVES; leaf++)
        write_in_leaf(&rig, leaf);
    tap_require(volume_checkpoint(rig.volume, NULL) == 0);
    test_reads(&rig, &dice);
    test_writes(&rig, &dice);
    reopen(&rig, 4096 * MIB);
    test_bound_for_recovery(&rig);
    rig_free(&rig);
    return tap_done();
}
