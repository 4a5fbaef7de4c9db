/* SPDX-License-Identifier: BSD-3-Clause */
/* What Samba's configuration says of the share that serves a directory. */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_GUARDED_SHARE_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_GUARDED_SHARE_H

#include "admin/fileserver/guard/actor.h"
#include "common/problem.h"

#include <limits.h>

#define BANS_SUFFIX ".bans"
#define HOOK_NAME "redoubt-guard" /* by which the guard knows its own `root preexec` */

struct guarded_share {
    const char *configuration;                        /* NULL for the system's smb.conf */
    char bans_file[PATH_MAX];                         /* which its section includes */
    char state_folder[PATH_MAX];                      /* Samba's own */
    char guest[ACCOUNT_BYTES], forced[ACCOUNT_BYTES]; /* accounts that stand for anybody */
    bool has_other_hook;                              /* a `root preexec` of the admin's */
    bool runs_our_hook;                               /* and heeds its refusal */
    bool overrides_hosts;                             /* with lines that follow the ban's */
};

/* Takes `configuration`, and fills the rest. -ENOENT if no share of it has a file for bans. */
int guarded_share_find(struct guarded_share *share, const char *directory, struct problem *problem);

/* Whether the account stands for anybody. */
bool guarded_share_lends_account(const struct guarded_share *share, const char *account);

/* Once bans_prepare has run: why bans do not hold in full, and what to do. NULL if they do. */
const char *guarded_share_fault(const struct guarded_share *share);
bool guarded_share_holds_no_ban(const struct guarded_share *share);

#endif
