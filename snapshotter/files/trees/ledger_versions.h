/* SPDX-License-Identifier: BSD-3-Clause */
/* Examines the states of a file for the ledger, and finds the one that was last good. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_LEDGER_VERSIONS_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_LEDGER_VERSIONS_H

#include "snapshotter/files/trees/ledger_state.h"

#define EFFORT_SHALLOW ((uint64_t)64 << 10)

/* One state of a file. */
struct version {
    const struct ledger_step *step;
    struct file_ref file;
    uint64_t size;
    struct condition condition;
};

static inline struct version version_now(const struct ledger *ledger, const struct tracked *file)
{
    return (struct version){&ledger->now, {.id = file->id, .path = file->path}, file->size, {0}};
}

/* Whether the step has used up its effort, and what a file then gets. */
bool ledger_is_hurried(const struct ledger *ledger);
uint64_t ledger_full_effort(const struct ledger *ledger);

int ledger_examine_anew(struct ledger *ledger, struct tracked *file, uint64_t effort);

/* Both may put the version from the step before in its place. */
int version_examine_old(struct ledger *ledger, struct version *old, uint64_t effort);
void version_skip_torn(struct ledger *ledger, const struct tracked *file, struct version *old);

/* `old` in the step before it, if its inode was the same there. Its contents may not have been. */
bool version_before_unseen_write(const struct ledger *ledger, const struct version *old,
                                 struct version *older);

bool version_is_cut_amid_line(const struct ledger *ledger, const struct tracked *file,
                              const struct version *old);

#endif
