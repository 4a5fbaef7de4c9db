/* SPDX-License-Identifier: BSD-3-Clause */
/* Who is calling. Each is one bit, so that an operation can name a set of them. */
#ifndef REDOUBT_OPS_ROLE_H
#define REDOUBT_OPS_ROLE_H

enum role {
    ROLE_ADMIN = 1,
    ROLE_FILESERVER = 2,
    ROLE_RECEIVER = 4,
    ROLE_SENDER = 8, /* a backup host that pulls */
};

#define ROLES_ALL (ROLE_ADMIN | ROLE_FILESERVER | ROLE_RECEIVER | ROLE_SENDER)

const char *role_name(enum role role);
unsigned role_by_name(const char *name); /* 0 if unknown */

#endif
