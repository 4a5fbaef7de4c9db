/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Bans clients from a Samba share whose section ends by including a file X.bans. That file in turn
 * includes X.bans.ADDRESS, which exists only for a banned client. It also sets the hook that Samba
 * runs before it lets anyone in, which refuses an account if X.bans.account.NAME exists and does
 * not list the address. So a ban needs no running guard, and changes nothing for anyone else,
 * whatever lists the admin has set.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_BANS_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_BANS_H

#include "admin/fileserver/guard/guarded_share.h"

/* Writes X.bans. The hook also puts a line "PID ADDRESS ACCOUNT" into the FIFO `arrivals`. */
int bans_prepare(const struct guarded_share *share, const char *arrivals, struct problem *problem);

/* Each bans the address. */
enum ban_reach {
    BAN_ADDRESS,
    BAN_SPARES_ACCOUNT, /* but notes it, for bans_know_account */
    BAN_LIMITS_ACCOUNT, /* to `open_to` */
    BAN_ACCOUNT,
};

struct ban_order {
    const struct actor *client;
    const char *reason;
    enum ban_reach reach;
    const char *open_to; /* addresses, one a line */
};

/* Holds for new connections. */
int bans_add(const struct guarded_share *share, const struct ban_order *order,
             struct problem *problem);
int bans_cut_off(const struct guarded_share *share, const char *address, struct problem *problem);
bool bans_have_address(const struct guarded_share *share, const char *address);
/* Whether an address is banned for what it did with that account. */
bool bans_know_account(const struct guarded_share *share, const char *account);

/* With the address goes the account that was banned with it, unless another ban has that too. */
int bans_lift_address(const struct guarded_share *share, const char *address,
                      struct problem *problem);
int bans_lift_account(const struct guarded_share *share, const char *account,
                      struct problem *problem);

/* Objects with address, account, time and reason. The account is null unless it is banned. */
json_t *bans_list(const struct guarded_share *share);

#endif
