/* SPDX-License-Identifier: BSD-3-Clause */
/* Where the server's key comes from. No other part of setup knows. */
#ifndef REDOUBT_ADMIN_SETUP_STEP_KEY_H
#define REDOUBT_ADMIN_SETUP_STEP_KEY_H

#include "admin/setup/setup.h"

/* The option that gives a `redoubt` command that key. */
const char *setup_key_option(struct setup *setup);

/* Random bytes as hexadecimal digits, enough for any key. */
int setup_random_key(struct setup *setup, const char **key, struct problem *problem);

#endif
