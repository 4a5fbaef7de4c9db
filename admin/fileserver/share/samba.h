/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A volume's share. Its section in smb.conf says "available = no", and includes a file under /run
 * that says otherwise. After a reboot or a detach that file is gone, so Samba never shares the
 * bare mount point, where users would save their work on the system disk.
 */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_SAMBA_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_SAMBA_H

#include "admin/fileserver/attach/run_state.h"

#include <stdint.h>

#define SAMBA_DEFAULT_CONF "/etc/samba/smb.conf"
#define HISTORY_SUFFIX "-history"

struct samba_share {
    char *conf; /* absolute, without symbolic links */
    char *name;
};

void samba_share_free(struct samba_share *share);

struct share_settings {
    const char *path;
    const char *versions_directory; /* NULL for no Previous Versions */
    const char *scanner_socket;     /* NULL for no antivirus */
};

/* Whether `path` could be shared under that name, or is already. Changes nothing. */
int samba_check_room(const char *conf, const char *name, const char *path, struct problem *problem);

int samba_define(const struct samba_share *share, const struct share_settings *settings,
                 struct problem *problem);

/* Where the rights of that volume's folders are remembered, in a directory that samba_define makes.
 */
char *samba_rights_file(const struct samba_share *share, const char *volume);

/* Both tell a running smbd, and take the history along. Withdrawing also disconnects clients. */
int samba_offer(const struct samba_share *share, struct problem *problem);
void samba_withdraw(const struct samba_share *share);

/* Changes whenever smb.conf or a ban does. */
uint64_t samba_settings_stamp(const struct samba_share *share);

/* Has the history follow the share's settings, and says what is wrong with those. */
int samba_review(const struct samba_share *share, const struct share_settings *settings,
                 struct problem *problem);

bool samba_is_offered(const struct samba_share *share);
bool samba_is_running(const struct samba_share *share);

#endif
