/* SPDX-License-Identifier: BSD-3-Clause */
/* What a folder's mode and POSIX ACL grant to whom. */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_GRANTS_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_GRANTS_H

#include <glib.h>
#include <linux/posix_acl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#define ACL_EVERYTHING (ACL_READ | ACL_WRITE | ACL_EXECUTE)

struct grant {
    uint16_t tag;   /* ACL_USER_OBJ, ACL_USER, ACL_GROUP_OBJ, ACL_GROUP or ACL_OTHER */
    uint16_t perms; /* with the mask applied */
    uint32_t id;    /* also of the owner and the owning group */
};

/* In that order of tags, so that it begins with the owner and ends with the others. NULL at an
 * error. */
GArray *grants_read(int folder, const struct stat *status);

bool grants_has_default(int folder);
int grants_set_default(int folder, const GArray *grants);

/* An extended attribute of any length; NULL with errno set if there is none. */
GBytes *attribute_read(int file, const char *name);

#endif
