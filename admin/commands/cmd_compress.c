/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt compress. */
#include "admin/cli/output.h"
#include "admin/cli/session.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static void print_outcome(const json_t *result)
{
    const bool off = strcmp(member_text(result, "compression"), "none") == 0;
    printf("New writes are %s. Blocks already stored stay as they are.\n",
           off ? "not compressed" : "compressed with lz4");
}

static int run(struct invocation *invocation)
{
    const char *method = invocation->operands[1];
    if (strcasecmp(method, "lz4") != 0 && strcasecmp(method, "none") != 0)
        return fail_usage(invocation, "METHOD is lz4 or none, not '%s'", method);
    json_t *result;
    int status =
        session_call(invocation, "compress", json_pack("{s:s}", "compression", method), &result);
    return status == EXIT_DONE ? print_result(invocation, result, print_outcome) : status;
}

static const struct command compress_command = {
    .name = "compress",
    .operands = "VOL METHOD",
    .group = GROUP_VOLUMES,
    .summary = "turn compression of new writes on or off",
    .details = "METHOD is lz4 or none. With lz4, whoever holds the backing store or a replica can "
               "see how well each block compresses, even without the key. `redoubt status` shows "
               "the ratio.",
    .example = "redoubt compress office.rdbt lz4",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run,
};
COMMAND(compress_command)
