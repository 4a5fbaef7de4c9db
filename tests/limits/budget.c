/* SPDX-License-Identifier: BSD-3-Clause */
/* Volumes that share one budget of memory, on simulated disks and a simulated clock. */
#include "store/volume_state.h"
#include "tests/lib/tap.h"
#include "tests/sim/rig.h"

#include <inttypes.h>

#define VOLUMES 8U
#define BUDGET_BYTES (16 * MIB)
#define BUDGET_NODES (BUDGET_BYTES / sizeof(struct node))
#define EQUAL_PART (BUDGET_NODES / VOLUMES)
#define LEAVES (2 * BUDGET_NODES)
#define WRITES_A_SECOND 400U
#define RACERS (3 * VOLUMES)

static struct budget *budget;
static struct rig rigs[VOLUMES];
static struct version_id heads[VOLUMES];
static uint64_t written[VOLUMES];
static uint64_t most_nodes;
static unsigned stuck; /* a bit for each volume whose background work does not run */

/* Each write goes to a leaf of its own, until all have been used. */
static uint64_t offset_of(uint64_t write)
{
    return (write % LEAVES * LEAF_BLOCKS + write / LEAVES) * BLOCK_BYTES;
}

static void fill(uint8_t *block, unsigned index, uint64_t write)
{
    memset(block, (int)index + 1, BLOCK_BYTES);
    put_le64(block, write);
}

static bool write_one(unsigned index, uint64_t write)
{
    uint8_t block[BLOCK_BYTES];
    fill(block, index, write);
    return volume_write(rigs[index].volume, heads[index], block, BLOCK_BYTES, offset_of(write)) ==
           0;
}

static bool holds(unsigned index, uint64_t write)
{
    uint8_t block[BLOCK_BYTES];
    uint8_t wanted[BLOCK_BYTES];
    fill(wanted, index, write);
    return volume_read(rigs[index].volume, heads[index], block, BLOCK_BYTES, offset_of(write)) ==
               0 &&
           memcmp(block, wanted, BLOCK_BYTES) == 0;
}

static bool holds_all(unsigned index)
{
    bool intact = true;
    for (uint64_t write = 0; write < written[index]; write++)
        intact &= holds(index, write);
    return intact;
}

static uint64_t nodes_of(unsigned index)
{
    return cache_nodes(&rigs[index].volume->cache);
}

static void note_total(void)
{
    uint64_t total = 0;
    for (unsigned i = 0; i < VOLUMES; i++)
        total += rigs[i].volume ? nodes_of(i) : 0;
    most_nodes = max_u64(most_nodes, total);
}

/* `busy` has a bit for each volume that is written to. */
static void pass_seconds(unsigned seconds, unsigned busy)
{
    for (unsigned step = 0; step < seconds * VOLUMES; step++) {
        const unsigned index = step % VOLUMES;
        if (!rigs[index].volume || stuck >> index & 1)
            continue;
        for (unsigned i = 0; busy >> index & 1 && i < WRITES_A_SECOND; i++)
            tap_require(write_one(index, written[index]++));
        note_total();
        rigs[index].elapsed_ms += 1000;
        rig_settle(&rigs[index]);
        note_total();
    }
}

static void open_all(void)
{
    struct volume_spec spec = rig_spec(LEAVES * LEAF_BLOCKS * BLOCK_BYTES);
    spec.capacity = 1024 * MIB;
    spec.journal_pages = 512;
    spec.group_pages = 1024;
    tap_require(budget_new(BUDGET_BYTES, VOLUMES, &budget) == 0);
    for (unsigned i = 0; i < VOLUMES; i++) {
        rig_create(&rigs[i], &spec);
        tap_require(rig_close(&rigs[i]) == 0);
        rigs[i].options.cache_bytes = BUDGET_BYTES;
        rigs[i].options.budget = budget;
        tap_require(rig_open(&rigs[i]) == 0);
        heads[i] = rig_find(&rigs[i], VERSION_HEAD, "");
    }
}

static void test_lending(void)
{
    const size_t least_room = rigs[0].volume->journal.entry_room;
    pass_seconds(10, 1);
    tap_ok(nodes_of(0) > BUDGET_NODES * 2 / 3, "one busy volume gets most of the budget: %" PRIu64,
           nodes_of(0));
    tap_ok(rigs[0].volume->journal.entry_room > 2 * least_room, "and a longer batch with it");
    pass_seconds(30, 0);
    tap_ok(nodes_of(0) > BUDGET_NODES * 2 / 3, "it keeps that while no other wants it");

    stuck = 1;
    pass_seconds(4, 2);
    tap_ok(written[1] > 0 && nodes_of(1) < EQUAL_PART,
           "while it is stuck, another goes on within its own floor");
    stuck = 0;
    pass_seconds(12, 2);
    tap_ok(nodes_of(0) < EQUAL_PART / 2 && nodes_of(1) > BUDGET_NODES * 2 / 3,
           "idle, it gives way to a busy one: %" PRIu64 " and %" PRIu64, nodes_of(0), nodes_of(1));
    tap_is(rigs[0].volume->journal.entry_room, least_room, "its batch shrinks too");

    pass_seconds(8, (1U << VOLUMES) - 1);
    bool even = true;
    for (unsigned i = 0; i < VOLUMES; i++)
        even &= nodes_of(i) > EQUAL_PART * 9 / 10 && nodes_of(i) <= EQUAL_PART + VOLUMES;
    tap_ok(even, "when all are busy, each gets an equal part");

    for (unsigned i = 1; i < VOLUMES; i++)
        tap_require(rig_close(&rigs[i]) == 0);
    pass_seconds(8, 1);
    tap_ok(nodes_of(0) > BUDGET_NODES * 2 / 3, "a volume that closes leaves its loan behind");
    for (unsigned i = 1; i < VOLUMES; i++)
        tap_require(rig_open(&rigs[i]) == 0);
    tap_ok(most_nodes <= BUDGET_NODES, "all together never held more than the budget: %" PRIu64,
           most_nodes);
}

static void test_shrinking_under_writes(void)
{
    struct dice dice = {1};
    tap_require(volume_checkpoint(rigs[0].volume, NULL) == 0);
    for (unsigned i = 0; i < WRITES_A_SECOND; i++)
        tap_require(write_one(0, written[0]++));
    struct volume *volume = rigs[0].volume;
    volume_lock(volume);
    const size_t pending = volume->journal.pending_bytes;
    volume->share.wish = volume->cache.intake = 0;
    volume_unlock(volume);
    for (unsigned i = 0; i < WRITES_A_SECOND * 2; i++)
        tap_require(write_one(1, written[1]++));
    rigs[1].elapsed_ms += 1000;
    rig_settle(&rigs[1]);

    /* Only the review, without the checkpoint that would follow it. */
    rigs[0].elapsed_ms += 1000;
    volume_lock(volume);
    budget_review(volume);
    volume_unlock(volume);
    tap_ok(pending > 8 * PAGE_BYTES && volume->journal.entry_room < pending + PAGE_BYTES,
           "a batch in the making keeps just the room that it fills");
    tap_require(volume_flush(volume) == 0);
    rig_cut(&rigs[0], &dice);
    tap_ok(rig_open(&rigs[0]) == 0 && holds_all(0), "and its flush survives a power cut");
}

static void test_workspaces(void)
{
    struct workspace *held[VOLUMES][32];
    unsigned counts[VOLUMES];
    unsigned total = 0;
    for (unsigned i = 0; i < VOLUMES; i++) {
        struct workspaces *pool = &rigs[i].volume->workspaces;
        for (counts[i] = 0; counts[i] < pool->limit && (!counts[i] || pool->budget->spare);
             counts[i]++)
            tap_require(workspace_take(pool, &held[i][counts[i]]) == 0);
        total += counts[i];
    }
    tap_ok(counts[0] == 32 && counts[VOLUMES - 1] == 1 && total == 32 + VOLUMES,
           "one volume may take the spare workspaces, and each other still has one");
    pass_seconds(2, 0);
    for (unsigned i = 0; i < VOLUMES; i++)
        while (counts[i] > 0)
            workspace_return(&rigs[i].volume->workspaces, held[i][--counts[i]]);
    tap_is(rigs[0].volume->workspaces.count, 17, "it gives half back to a rival");
}

static void *race(void *argument)
{
    const unsigned racer = *(const unsigned *)argument;
    const unsigned index = racer % VOLUMES;
    const uint64_t first = written[index] + (uint64_t)racer / VOLUMES * WRITES_A_SECOND;
    bool intact = true;
    for (uint64_t write = first; write < first + WRITES_A_SECOND; write++) {
        rigs[index].elapsed_ms += 20;
        intact &= write_one(index, write) && holds(index, write);
        if (write % 64 == 0)
            intact &= volume_flush(rigs[index].volume) == 0;
    }
    return intact ? argument : NULL;
}

static void test_racing(void)
{
    pthread_t threads[RACERS];
    unsigned numbers[RACERS];
    bool intact = true;
    for (unsigned i = 0; i < RACERS; i++) {
        numbers[i] = i;
        tap_require(volume_start(rigs[i % VOLUMES].volume) == 0 &&
                    pthread_create(&threads[i], NULL, race, &numbers[i]) == 0);
    }
    for (unsigned i = 0; i < RACERS; i++) {
        void *result;
        intact &= pthread_join(threads[i], &result) == 0 && result;
    }
    for (unsigned i = 0; i < VOLUMES; i++) {
        written[i] += RACERS / VOLUMES * WRITES_A_SECOND;
        intact &= holds_all(i);
    }
    tap_ok(intact, "with threads racing on every volume, each holds all that it was given");
}

int main(void)
{
    open_all();
    test_lending();
    test_shrinking_under_writes();
    test_workspaces();
    test_racing();
    for (unsigned i = 0; i < VOLUMES; i++)
        rig_free(&rigs[i]);
    budget_free(budget);
    return tap_done();
}
