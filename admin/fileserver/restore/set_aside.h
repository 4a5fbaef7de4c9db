/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The folder that only root can enter, and every move between it and the share. Copies are made in
 * its folder `staging`. What a run displaces keeps its path, below a folder named for the time.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_RESTORE_SET_ASIDE_H
#define REDOUBT_ADMIN_FILESERVER_RESTORE_SET_ASIDE_H

#include "admin/fileserver/restore/plan.h"

struct set_aside {
    int top, staging, run; /* start them as -1 */
    char *run_name;
    uint64_t kept, dropped;
};

/* Drops what a killed run had staged. It may be called again after a failure. */
int set_aside_open(struct set_aside *aside, int root);
void set_aside_close(struct set_aside *aside, int root); /* leaves `run_name` to be freed */

bool set_aside_holds(const char *path);
int set_aside_find_run(int root, const char *name); /* as inode_find */

/*
 * Each of the rest gives -ESTALE if the file has changed since it was seen, and -ETXTBSY if it is
 * open for writing, and then leaves it alone. `folder` is the one that holds it.
 */

/* Gives a staged file its name in one step, in place of `occupant`, which may be gone or none. */
int set_aside_replace(struct set_aside *aside, const char *staged, int folder, const char *name,
                      const struct displaced *occupant);
int set_aside_remove(struct set_aside *aside, int folder, const struct displaced *leftover);

/* Frees the space of a file that need not be kept, and leaves its name. */
int set_aside_empty(int folder, struct displaced *occupant);

#endif
