/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and closing a volume. */
#include "store/checkpoint.h"
#include "store/copies.h"
#include "store/far.h"
#include "store/host.h"
#include "store/journal.h"
#include "store/master_keys.h"
#include "store/puncher.h"
#include "store/reaper.h"
#include "store/relocation.h"
#include "store/worker.h"

#include <errno.h>

#define CLOSING_RELOCATION_STEPS 256

/* With unequal copies, a cut in the next checkpoint could leave only an older one. */
static int level_superblocks(struct volume *volume, struct superblock_copies *copies, bool torn)
{
    const struct superblock *super = &copies->best;
    for (unsigned copy = 0; !copies->start_lost && copy < copy_count(super); copy++)
        if (!copies->intact[copy])
            report(&volume->reporter, "one copy of the superblock was damaged, and is rewritten");
    const int error = copies_level(volume->io, copies);
    /* A device keeps what lies beyond an older image that is put back on it. */
    const bool undisturbed =
        super->far.known && super->clean && !torn && !copies->start_lost && !volume->io->fixed_size;
    if (error || undisturbed)
        return error;
    return copies_erase_strays(volume->io, super);
}

/* A journal that was overwritten looks just like one that ends there. */
static int replay(struct volume *volume, struct problem *problem)
{
    if (volume->super.clean || volume->super.replica)
        return 0;
    if (volume->start_lost && !volume->options.discard_journal)
        return problem_set(problem, -EUCLEAN,
                           "the start of the volume was overwritten after an unclean stop, and "
                           "with it perhaps the journal, which holds the last minute's flushed "
                           "writes; to open it without those that are lost, use --discard-journal");
    return journal_replay(volume, problem);
}

static int recover(struct volume *volume, struct superblock_copies *copies, bool torn,
                   struct problem *problem)
{
    struct superblock *super = &volume->super;
    /* Replay writes nothing, so a journal that is refused leaves the volume as it was. */
    int error = replay(volume, problem);
    if (error)
        return error;
    /* First, while another cut would still find the start lost. */
    if (volume->start_lost)
        error = far_wipe_later_places(volume);
    if (!error)
        error = level_superblocks(volume, copies, torn);
    /* Under a new seed, no batch of an earlier run can pass for one of this run. */
    if (!error)
        error = random_bytes(super->journal_seed, JOURNAL_SEED_BYTES);
    super->clean = false;
    master_keys_enter_presented(volume);
    if (!error)
        error = checkpoint_through(volume, open_generation(volume));
    return explain(problem, error);
}

static int refuse_torn(struct problem *problem)
{
    return problem_set(problem, -EUCLEAN,
                       "the volume's start is older than the rest, so it was copied while it was "
                       "being served; copy it again while it is stopped, or use `redoubt "
                       "replicate`. To save what is left in this copy, use --discard-journal");
}

static int refuse_retired_key(struct problem *problem)
{
    return problem_set(problem, -EKEYREVOKED,
                       "this key opens only an older superblock, and another copy has a later "
                       "master key. After a `redoubt key change` that was cut short, give the new "
                       "key. Otherwise someone has put old data back: restore the volume from a "
                       "replica, or accept that with --discard-journal");
}

static int refuse_catalog(const struct superblock *super, struct problem *problem)
{
    return problem_set(problem, -EBADMSG,
                       "both copies of the catalog are damaged%s; check the disk, or restore the "
                       "volume from a replica",
                       super->clean ? "" : ", as in a file that was copied while it was served");
}

static void report_findings(struct volume *volume, bool torn)
{
    if (volume->start_lost)
        report_damage(&volume->reporter, "the start of the volume was overwritten or is "
                                         "unreadable, so it is opened from its far "
                                         "superblock; `redoubt scrub` names what else was lost");
    if (torn)
        report_damage(&volume->reporter, "the volume was copied while it was being served; "
                                         "`redoubt scrub` names what is lost");
}

int volume_open(struct io *io, const struct volume_options *options, struct volume **opened,
                struct problem *problem)
{
    struct superblock_copies copies;
    struct volume *volume;
    /* What a killed process left in the page cache must be durable before anything builds on it. */
    int error = options->read_only ? 0 : explain(problem, io->ops->sync(io));
    if (!error)
        error = copies_read(io, options->keyring, &copies, problem);
    if (error)
        return error;
    if (options->keyring && copies_show_later_key(io, &copies) && !options->discard_journal)
        return refuse_retired_key(problem);
    const bool torn = copies_are_torn(io, options->keyring, &copies);
    if (torn && !options->discard_journal)
        return refuse_torn(problem);
    error = volume_new(io, options, &copies.best, &volume);
    if (error)
        return error == -EBADMSG ? refuse_catalog(&copies.best, problem) : explain(problem, error);

    memcpy(volume->checkpoint.page, copies.page[copies.best_copy], PAGE_BYTES);
    volume->start_lost = copies.start_lost;
    report_findings(volume, torn);
    volume_lock(volume);
    far_restore_bitmap(volume);
    error = volume_changeable(volume) == 0 ? recover(volume, &copies, torn, problem) : 0;
    volume_unlock(volume);
    if (error)
        volume_free(volume);
    else
        *opened = volume;
    return error;
}

/* Takes steps, with checkpoints where they are due, until there are no more or `most` are done. */
static void take_steps(struct volume *volume, bool (*step)(struct volume *), uint64_t most)
{
    bool unsaved = false;
    for (uint64_t steps = 0;; steps++) {
        const bool stepped = steps < most && step(volume);
        cache_trim(&volume->cache);
        if (stepped) {
            unsaved = true;
            continue;
        }
        if (!unsaved || checkpoint_through(volume, open_generation(volume)) != 0)
            return;
        unsaved = false;
    }
}

/* Background work that should not wait until the volume is next served. It may fail unnoticed. */
static void finish_upkeep(struct volume *volume)
{
    host_look(volume);
    if (volume->puncher.host_is_short)
        take_steps(volume, reaper_step, UINT64_MAX);
    take_steps(volume, relocation_step, CLOSING_RELOCATION_STEPS);
    puncher_finish(volume);
}

int volume_close(struct volume *volume, struct problem *problem)
{
    worker_stop(volume);
    volume_lock(volume);
    int error = checkpoint_finish(volume);
    if (volume_changeable(volume) == 0) {
        volume->super.clean = true;
        error = checkpoint_through(volume, open_generation(volume));
        if (!error)
            finish_upkeep(volume);
    }
    volume_unlock(volume);
    volume_free(volume);
    return explain(problem, error);
}
