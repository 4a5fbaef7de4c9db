/* SPDX-License-Identifier: BSD-3-Clause */
#include "ops/role.h"

#include <string.h>

const char *role_name(enum role role)
{
    switch (role) {
    case ROLE_ADMIN:
        return "admin";
    case ROLE_FILESERVER:
        return "fileserver";
    case ROLE_RECEIVER:
        return "receiver";
    case ROLE_SENDER:
        return "sender";
    }
    return "unknown";
}

unsigned role_by_name(const char *name)
{
    for (unsigned role = 1; role & ROLES_ALL; role <<= 1) {
        if (strcmp(name, role_name(role)) == 0)
            return role;
    }
    return 0;
}
