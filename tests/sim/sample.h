/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A small volume with every kind of page, to tamper with. Its contents come in editions, each of
 * which rewrites a third of the blocks. The first are snapshots, named by their number; the next
 * is in the last checkpoint; the rest are only in the journal, a batch each.
 */
#ifndef REDOUBT_TESTS_SIM_SAMPLE_H
#define REDOUBT_TESTS_SIM_SAMPLE_H

#include "tests/sim/rig.h"

#define SAMPLE_SNAPSHOTS 3
#define SAMPLE_CHECKPOINTED (SAMPLE_SNAPSHOTS + 1)
#define SAMPLE_EDITIONS (SAMPLE_CHECKPOINTED + 3)

struct sample {
    struct disk *editions[SAMPLE_EDITIONS + 1]; /* the disk after each; 0 is the empty volume */
    struct disk *killed;                        /* the last of those */
    struct disk *stopped;                       /* the same after a clean stop */
    struct disk *replica;                       /* has received the snapshots */
};

/* What reading found, in blocks. */
struct reading {
    unsigned right, refused, wrong;
};

void sample_build(struct sample *sample);
void sample_free(struct sample *sample);

/* Adds the version's blocks to `reading`. Each may be of any edition in the range. */
void sample_read(struct rig *rig, struct version_id version, unsigned oldest, unsigned newest,
                 struct reading *reading);
/* The same for every snapshot. One that is missing or fails its MAC counts as refused. */
void sample_read_snapshots(struct rig *rig, struct reading *reading);

/* Writes to the head, away from the sample's blocks, and checkpoints. */
int sample_scribble(struct rig *rig, unsigned blocks);

#endif
