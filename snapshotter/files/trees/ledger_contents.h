/* SPDX-License-Identifier: BSD-3-Clause */
/* Compares the bytes of files, for the ledger. Each call adds to what the step has spent. */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_LEDGER_CONTENTS_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_LEDGER_CONTENTS_H

#include "snapshotter/files/trees/ledger_versions.h"

/* Of EFFORT_SHALLOW bytes from all over the file. 0 if it cannot be read. */
uint64_t contents_digest(struct ledger *ledger, const struct version *version);

/* Both go over the first `length` bytes, or `effort` of them, evenly spread. Unreadable is false.
 */
bool contents_match(struct ledger *ledger, const struct version *a, const struct version *b,
                    uint64_t length, uint64_t effort);
bool contents_differ_widely(struct ledger *ledger, const struct version *a, const struct version *b,
                            uint64_t length, uint64_t effort);

#endif
