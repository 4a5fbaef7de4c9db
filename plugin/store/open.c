/* SPDX-License-Identifier: BSD-3-Clause */
/* Opening and closing a volume. */
#include "store/checkpoint.h"
#include "store/journal.h"
#include "store/worker.h"

#include <errno.h>

/* With unequal copies, a cut in the next checkpoint could leave only the older one. */
static int level_superblocks(struct volume *volume, struct superblock_pair *pair)
{
    struct io *io = volume->io;
    const unsigned other = !pair->best_copy;
    if (memcmp(pair->page[0], pair->page[1], PAGE_BYTES) == 0)
        return 0;
    if (!pair->intact[other])
        report(&volume->reporter, "one copy of the superblock was damaged, and is rewritten");
    const int error =
        io_write(io, other * SUPERBLOCK_SPACING, pair->page[pair->best_copy], PAGE_BYTES);
    return error ? error : io->ops->sync(io);
}

static int recover(struct volume *volume, struct superblock_pair *pair, struct problem *problem)
{
    struct superblock *super = &volume->super;
    /* Replay writes nothing, so a journal that is refused leaves the volume as it was. */
    int error = super->clean || super->replica ? 0 : journal_replay(volume, problem);
    if (error)
        return error;
    error = level_superblocks(volume, pair);
    /* Under a new seed, no batch of an earlier run can pass for one of this run. */
    if (!error)
        error = random_bytes(super->journal_seed, JOURNAL_SEED_BYTES);
    super->clean = false;
    if (!error)
        error = checkpoint_through(volume, open_generation(volume));
    return explain(problem, error);
}

int volume_open(struct io *io, const struct volume_options *options, struct volume **opened,
                struct problem *problem)
{
    struct superblock_pair pair;
    struct volume *volume;
    /* What a killed process left in the page cache must be durable before anything builds on it. */
    int error = options->read_only ? 0 : explain(problem, io->ops->sync(io));
    if (!error)
        error = superblock_read(io, options->keyring, &pair, problem);
    if (error)
        return error;
    error = volume_new(io, options, &pair.best, &volume);
    if (error == -EBADMSG)
        return problem_set(problem, error,
                           "both copies of the catalog are damaged; check the disk, or restore the "
                           "volume from a replica");
    if (error)
        return explain(problem, error);

    memcpy(volume->checkpoint.page, pair.page[pair.best_copy], PAGE_BYTES);
    volume_lock(volume);
    error = volume_changeable(volume) == 0 ? recover(volume, &pair, problem) : 0;
    volume_unlock(volume);
    if (error)
        volume_free(volume);
    else
        *opened = volume;
    return error;
}

int volume_close(struct volume *volume, struct problem *problem)
{
    worker_stop(volume);
    volume_lock(volume);
    int error = checkpoint_finish(volume);
    if (volume_changeable(volume) == 0) {
        volume->super.clean = true;
        error = checkpoint_through(volume, open_generation(volume));
    }
    volume_unlock(volume);
    volume_free(volume);
    return explain(problem, error);
}
