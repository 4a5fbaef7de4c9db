/* SPDX-License-Identifier: BSD-3-Clause */
/* Whoever poses as the tang server while a slot is bound could open it, so a person must check. */
#ifndef REDOUBT_ADMIN_CLI_TANG_TRUST_H
#define REDOUBT_ADMIN_CLI_TANG_TRUST_H

#include <stdbool.h>

/* Shows the server's thumbprint, which is to be freed, and returns an exit status. */
int tang_trust(const char *url, bool may_ask, char **thumbprint);

#endif
