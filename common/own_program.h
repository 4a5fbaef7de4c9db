/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds this same `redoubt` and what was installed with it, so that an installed tree can be moved.
 */
#ifndef REDOUBT_COMMON_OWN_PROGRAM_H
#define REDOUBT_COMMON_OWN_PROGRAM_H

#include "common/problem.h"

const char *own_program(void);

/* The path of `file`, to be freed; NULL if it is missing. `folder` is relative to the command's. */
char *installed_file(const char *folder, const char *file, struct problem *problem);

#endif
