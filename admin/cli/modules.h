/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds our nbdkit plugins from where the command is, so that an installed tree can be moved. */
#ifndef REDOUBT_ADMIN_CLI_MODULES_H
#define REDOUBT_ADMIN_CLI_MODULES_H

#include "common/problem.h"

/* The path of a file such as nbdkit-redoubt-plugin.so, to be freed; NULL if it is missing. */
char *installed_module(const char *file, struct problem *problem);

#endif
