/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Concurrency without threads. Wherever the store has let go of its lock to do I/O, the background
 * thread could run. So there the simulator sometimes runs it, from inside the disk: a checkpoint
 * may start and end while a block is being read, or a journal batch written.
 */
#include "store/checkpoint.h"
#include "store/memory.h"
#include "store/reserve.h"
#include "tests/sim/sim.h"

static void work(struct site *site, bool checkpoint, uint64_t steps)
{
    struct volume *volume = site->rig.volume;
    volume->checkpoint.wanted |= checkpoint;
    site_trace(site, "  meanwhile, %u steps of background work", (unsigned)steps);
    while (steps-- > 0 && volume_work(volume))
        site_count(site, EVENT_OVERLAP);
}

/* A write that had to wait for a checkpoint would wait for the very read that it interrupts. */
static bool may_write_at_once(struct site *site)
{
    struct volume *volume = site->rig.volume;
    volume_lock(volume);
    const bool at_once = reserve_has_room(volume) && !memory_is_short() &&
                         volume->cache.dirty_nodes < checkpoint_dirty_limit(volume);
    volume_unlock(volume);
    return at_once && !site_is_down(site);
}

/* Frees the block that is being read, and does its best to have the place used again. */
static void pull_rug(struct site *site)
{
    const struct rug rug = site->rug;
    site->rug.head = NULL;
    for (unsigned round = 0; round < 3 && may_write_at_once(site); round++) {
        sim_rewrite_block(site, &rug);
        work(site, true, 5);
    }
}

static void fill_pause(void *context)
{
    struct site *site = context;
    struct volume *volume = site->rig.volume;
    struct sim *sim = site->sim;
    if (!sim->may_overlap || !volume || pthread_mutex_trylock(&volume->mutex) != 0)
        return;
    pthread_mutex_unlock(&volume->mutex);

    sim->may_overlap = false;
    if (site->rug.head && volume->readers[0] + volume->readers[1] > 0) {
        pull_rug(site);
    } else if (dice_one_in(&sim->dice, sim->overlap_odds)) {
        bool checkpoint = dice_one_in(&sim->dice, 2);
        work(site, checkpoint, dice_between(&sim->dice, 1, 12));
    }
    sim->may_overlap = true;
}

void site_enable_overlap(struct site *site)
{
    /* A combiner calls the disk with its lock held, so nothing can go on inside that call. */
    if (!site->rig.options.combine_writes)
        disk_observe(site->rig.disk, (struct disk_observer){site, fill_pause});
}
