/* SPDX-License-Identifier: BSD-3-Clause */
/* What a client of NBD adds to the volume's log. */
#ifndef REDOUBT_NBDKIT_CLIENT_ACTS_H
#define REDOUBT_NBDKIT_CLIENT_ACTS_H

#include "nbdkit/exports.h"

bool is_restore_note(const void *sector);
int record_restore(const struct nbd_connection *handle, struct volume *volume, const void *sector);

#endif
