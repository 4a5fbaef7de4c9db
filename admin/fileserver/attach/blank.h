/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether an export holds nothing but zeros, and making it so again. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_BLANK_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_BLANK_H

#include "common/problem.h"

#include <libnbd.h>

/* 1 if blank, 0 if not, or a negative errno. */
int export_is_blank(struct nbd_handle *nbd, struct problem *problem);

/* Only for one that was blank before a failed attempt to format it. */
void device_make_blank(int device, uint64_t size);

#endif
