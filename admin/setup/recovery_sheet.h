/* SPDX-License-Identifier: BSD-3-Clause */
/* What setup ends with: the sheet to print, and what is left for the admin. */
#ifndef REDOUBT_ADMIN_SETUP_RECOVERY_SHEET_H
#define REDOUBT_ADMIN_SETUP_RECOVERY_SHEET_H

#include "admin/setup/setup.h"

/* The reminder that stands from before a recovery key is made until it has been shown. */
#define UNSEEN_KEY "recovery-key"
#define UNSENT_KEY "replica-key" /* another: the replica lacks a change of the slots */

/* On standard output, and without the recovery key in NAME.sheet. Returns an exit status. */
int recovery_sheet_show(struct setup *setup);

/* Has the replica open with a new recovery key now, and not only after its next copy. */
void recovery_key_pass_on(struct setup *setup);

void advise_next_steps(struct setup *setup);

/* Whether the volume has a recovery key that has been on a sheet, or is the admin's own. */
bool recovery_key_is_out(struct setup *setup);

/* unlock_wishes.c */
const char *unlock_way_in_use(struct setup *setup); /* as --unlock takes it */
void advise_on_unlocking(struct setup *setup);

#endif
