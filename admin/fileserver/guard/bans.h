/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Bans clients from a Samba share whose section ends by including a file X.bans. That file in turn
 * includes X.bans.ADDRESS, which exists only for a banned client. So a ban changes nothing for
 * anyone else, whatever `hosts allow` and `hosts deny` the admin has set.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_BANS_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_BANS_H

#include "common/child.h"

#include <arpa/inet.h>
#include <jansson.h>
#include <limits.h>

struct bans {
    const char *configuration; /* NULL for the system's smb.conf */
    char file[PATH_MAX];
};

/* As Samba spells it. False, leaving `address` alone, if `text` is no IP address. */
bool address_normalise(const char *text, char address[INET6_ADDRSTRLEN]);

/* Finds the file of the share that serves `directory`. -ENOENT if there is none. */
int bans_find(struct bans *bans, const char *directory, struct problem *problem);

/* Makes that file include the others. */
int bans_prepare(const struct bans *bans, struct problem *problem);

/* Also cuts off the client's connections. */
int bans_add(const struct bans *bans, const char *address, const char *reason,
             struct problem *problem);
int bans_lift(const struct bans *bans, const char *address, struct problem *problem);

/* Objects with address, time and reason. */
json_t *bans_list(const struct bans *bans);

#endif
