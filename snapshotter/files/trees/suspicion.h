/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether what a ledger holds amounts to an attack, and where that began. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_SUSPICION_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_SUSPICION_H

#include "snapshotter/files/trees/ledger.h"

#define NEEDED_MAX 32

/* Plain numbers, since it also comes from the helper through a socket. */
struct suspicion {
    uint64_t suspect;
    uint64_t unconfirmed; /* it will be, unless saves that seem to be under way get finished */
    uint64_t traces;      /* the latest step damaged something */
    uint64_t onset;       /* the first label that may have damage; 0 if there is none */
    uint64_t latest_ms;
    uint64_t files, folders;
    uint64_t by_kind[DAMAGE_LEFTOVER];
    /* The latest steps after the onset that hold the only good version of some file. */
    uint64_t needed[NEEDED_MAX];
    uint64_t needed_count;
};

/* `at_rest` says that nothing has been written since the latest step, so no save is under way. */
void ledger_weigh(const struct ledger *ledger, enum deletions deletions, bool at_rest,
                  struct suspicion *suspicion);

/* The sizes of the files that the last two steps changed: as much as they can have written. */
uint64_t ledger_explained_bytes(const struct ledger *ledger);
uint64_t ledger_unreadable(const struct ledger *ledger); /* files and folders, in the latest step */

#endif
