/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Damage that leaves a file valid: it is cut where it could end, or has noise where its format has
 * no check. People do the like, so that is only a doubt. It becomes a loss if an attack at that
 * time changed the sizes of other files in just the same way.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_TREES_LEDGER_DOUBTS_H
#define REDOUBT_SNAPSHOTTER_FILES_TREES_LEDGER_DOUBTS_H

#include "snapshotter/files/trees/ledger_versions.h"

/* For a file whose condition shows no harm. It may put the version before in the place of `old`. */
enum harm version_doubt(struct ledger *ledger, const struct tracked *file, struct version *old);

/* The tracked files whose doubts the other losses bear out, in an array to unreference. */
GPtrArray *ledger_confirmed_doubts(const struct ledger *ledger);

#endif
