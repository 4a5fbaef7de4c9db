/* SPDX-License-Identifier: BSD-3-Clause */
/* What a link's command writes to standard error: passed on, and kept to explain a failure. */
#ifndef REDOUBT_ADMIN_REMOTE_LINK_ERRORS_H
#define REDOUBT_ADMIN_REMOTE_LINK_ERRORS_H

#include "common/problem.h"

struct link_errors {
    int pipe; /* does not block; -1 for none */
    char last[400];
};

/* Returns the end that the command is to write to, or a negative errno. */
int link_errors_open(struct link_errors *errors);

/* Call it often, or the command may wait for room in the pipe. */
void link_errors_pass_on(struct link_errors *errors);

/* `output` and its last words as one printable line, which may be empty. */
struct problem link_errors_quote(struct link_errors *errors, const char *output);

void link_errors_close(struct link_errors *errors);

#endif
