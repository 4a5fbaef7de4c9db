/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * How `redoubt restore` tells the volume's log what it did, on a file server that has nothing but
 * its attachment. It writes the lease sector with this mark and then a JSON object: `ok`, `files`,
 * `failed`, `undo`, `user` and `snapshot`.
 */
#ifndef REDOUBT_COMMON_RESTORE_NOTE_H
#define REDOUBT_COMMON_RESTORE_NOTE_H

#define RESTORE_NOTE_MARK "RESTORED"
#define RESTORE_NOTE_MARK_BYTES (sizeof RESTORE_NOTE_MARK - 1)

#endif
