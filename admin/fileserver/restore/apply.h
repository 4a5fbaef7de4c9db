/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Carries out a plan, a batch at a time: copy, sync once, then give each copy its name, and only
 * then remove its leftover. So wherever it is cut short, a new plan finds what remains to be done.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_APPLY_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_APPLY_H

#include "admin/fileserver/restore/plan.h"

struct applied {
    char *run_name; /* the folder of what was set aside, to be freed; NULL if nothing was */
    uint64_t kept, dropped;
    bool ran_out_of_room; /* in the filesystem */
};

/* Each item gets its outcome. An error ends the run, and leaves the rest as planned. */
int plan_apply(struct plan *plan, struct applied *applied, struct problem *problem);

#endif
