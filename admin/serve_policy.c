/* SPDX-License-Identifier: BSD-3-Clause */
/* What runs beside the server. */
#include "admin/serve.h"

const struct command_option serve_policy_options[] = {
    {0},
};

int serve_policy_plan(struct invocation *invocation, struct serve_plan *plan)
{
    (void)invocation, (void)plan;
    return EXIT_DONE;
}

int serve_policy_start(struct invocation *invocation, struct serve_plan *plan)
{
    (void)invocation, (void)plan;
    return EXIT_DONE;
}

void serve_policy_stop(struct serve_plan *plan)
{
    (void)plan;
}
