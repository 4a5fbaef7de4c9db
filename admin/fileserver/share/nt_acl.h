/* SPDX-License-Identifier: BSD-3-Clause */
/* The Windows ACL that Samba's acl_xattr keeps in an extended attribute. */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_NT_ACL_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_NT_ACL_H

#include "admin/fileserver/share/grants.h"

#define NT_ACL_ATTRIBUTE "security.NTACL"

/* What the POSIX ACL that Samba makes of it cannot say. The bits are ACL_READ and ACL_EXECUTE. */
struct nt_denials {
    bool names_owner; /* in an entry that allows */
    unsigned of_owner, of_owning_group, of_others;
};

/* False if it cannot be understood. */
bool nt_acl_denials(GBytes *acl, const struct stat *status, struct nt_denials *denials);

/* One that gives a folder `grants`, and hands `heritage` down to what is made in it. */
GBytes *nt_acl_make(const struct stat *status, const GArray *grants, const GArray *heritage);
bool nt_acl_is_ours(GBytes *acl);

#endif
