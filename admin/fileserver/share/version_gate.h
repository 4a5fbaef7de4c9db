/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps people out of the old versions of a folder that they have since lost access to. */
#ifndef REDOUBT_ADMIN_FILESERVER_SHARE_VERSION_GATE_H
#define REDOUBT_ADMIN_FILESERVER_SHARE_VERSION_GATE_H

#include "admin/fileserver/share/rights_register.h"

struct version_gate {
    const char *mountpoint; /* of the present */
    struct rights_register *known;
};

/*
 * Opens the folder `path`, which is "" for the top, in the version that is mounted on `version`.
 * -EACCES if any folder on the way allowed the visitor something then that it does not allow now.
 * Also if it did not let them through then. Root is not checked.
 */
int gate_open_folder(const struct version_gate *gate, const char *version, const char *path,
                     const struct visitor_ids *visitor);

#endif
