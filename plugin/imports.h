/* SPDX-License-Identifier: BSD-3-Clause */
/* Changes where the main program's calls to a library go. No library's own calls are affected. */
#ifndef REDOUBT_IMPORTS_H
#define REDOUBT_IMPORTS_H

#include <stdbool.h>

typedef void any_function(void);

/* False if it has no such call that can be changed. Only while no other thread runs. */
bool imports_redirect(const char *name, any_function *replacement);

#endif
