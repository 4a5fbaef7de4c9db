/* SPDX-License-Identifier: BSD-3-Clause */
/* Where reports go: standard output, and the files of --output. */
#ifndef REDOUBT_BENCH_COMMAND_PUBLISH_H
#define REDOUBT_BENCH_COMMAND_PUBLISH_H

#include "admin/cli/command.h"

#include <jansson.h>

extern const struct command_option publish_options[];

/* Both return an exit status. The first finds out before a long run what would fail after it. */
int publish_check(const struct invocation *invocation);
int publish(const struct invocation *invocation, const json_t *reports);

#endif
