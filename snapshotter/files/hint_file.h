/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The snapshotter lends its table of trees/hints.h to commands, which then need not read every
 * folder to find a changed file's name. All of this is optional: without it they are only slower.
 */
#ifndef REDOUBT_SNAPSHOTTER_FILES_HINT_FILE_H
#define REDOUBT_SNAPSHOTTER_FILES_HINT_FILE_H

struct hint_lender;

/* For the volume with this id. NULL if that cannot be done. */
struct hint_lender *hint_lender_start(const char *volume_id);
int hint_lender_file(const struct hint_lender *lender); /* 0 for NULL */
void hint_lender_stop(struct hint_lender *lender);      /* takes NULL */

int hints_borrow(const char *volume_id); /* a descriptor to close, or 0 */

#endif
