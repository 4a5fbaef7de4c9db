/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Which client each smbd process serves. Samba says so through the share's hook, before the client
 * can change anything, so the answer holds however soon it leaves. Those that came before the guard
 * did are asked of smbstatus. Safe in any thread.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_ROSTER_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_ROSTER_H

#include "admin/fileserver/guard/guarded_share.h"

#include <sys/types.h>

struct roster;

/* Makes the FIFO `arrivals`. `share` must outlive it. */
int roster_open(const struct guarded_share *share, const char *arrivals, struct roster **roster,
                struct problem *problem);
void roster_close(struct roster *roster); /* takes NULL */

void roster_ask_samba(struct roster *roster);
/* Due between learning of a change and asking who made it, and several times a minute. */
void roster_update(struct roster *roster);

struct actor roster_identify(struct roster *roster, pid_t pid);

/* Whether a ban of its account would hit other machines, which are not banned. */
bool roster_account_is_shared(struct roster *roster, const struct actor *client);

/* As actor_add_address, for each client that it knows of. */
void roster_add_addresses(struct roster *roster, const char *account, GHashTable *addresses);

/* The next machine that has used its account alongside another. False if there is no new one. */
bool roster_take_sharer(struct roster *roster, struct actor *client);

/* Ends every connection that uses the account. */
void roster_cut_off(struct roster *roster, const char *account);

#endif
