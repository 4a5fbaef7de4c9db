/* SPDX-License-Identifier: BSD-3-Clause */
/* Whether the export behind a Unix socket holds nothing but zeros, and making it so again. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_BLANK_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_BLANK_H

#include "common/problem.h"

/* 1 if blank, 0 if not, or a negative errno. */
int export_is_blank(const char *socket, struct problem *problem);

/* Only for one that was blank before a failed attempt to format it. */
void export_make_blank(const char *socket);

#endif
