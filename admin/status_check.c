/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt status --check */
#include "admin/status.h"

const struct command_option status_check_options[] = {
    {0},
};

int status_check(struct invocation *invocation)
{
    return fail_usage(invocation, "unknown option --check");
}
