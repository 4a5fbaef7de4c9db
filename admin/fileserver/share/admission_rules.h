/* SPDX-License-Identifier: BSD-3-Clause */
/* Who may list and enter a folder, as text that can be compared and stored. */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_ADMISSION_RULES_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_ADMISSION_RULES_H

#include "admin/fileserver/share/grants.h"

struct visitor_ids {
    uid_t uid;
    const gid_t *groups;
    size_t group_count;
};

/* To be freed; NULL at an error. */
char *admission_read(int folder, const struct stat *status);

/* Of ACL_READ and ACL_EXECUTE, those that the rules allow. */
unsigned admission_allows(const char *rules, const struct visitor_ids *visitor);

#endif
