/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt takeover */
#include "admin/cli/output.h"
#include "volume/backing.h"
#include "volume/describe.h"

#include <stdio.h>

static void print_outcome(const json_t *result)
{
    const char *host = member_text(result, "previous_host");
    if (json_is_null(json_object_get(result, "fenced")))
        puts("Nobody had it open for writing.");
    else
        printf("Fenced %s%s%s, which can no longer read or write it.\n",
               member_text(result, "fenced"), *host ? " on " : "", host);
    printf("%s is reserved for this host; `redoubt serve` serves it.\n",
           member_text(result, "path"));
}

static int run_takeover(struct invocation *invocation)
{
    const char *path = invocation->operands[0];
    if (!backing_image(path))
        return fail_usage(invocation,
                          "only a volume in Ceph, rbd:POOL/IMAGE, can be taken over; for a file, "
                          "stop its server, or use `redoubt promote` on a replica");
    struct problem problem;
    struct io_rbd_holder previous;
    if (backing_take_over(path, &previous, &problem) != 0)
        return fail("%s", problem.text);
    return print_result(invocation,
                        json_pack("{s:o, s:o, s:o}", "path", describe_text(path), "fenced",
                                  describe_optional(previous.address), "previous_host",
                                  describe_optional(previous.host)),
                        print_outcome);
}

static const struct command takeover_command = {
    .name = "takeover",
    .operands = "VOL",
    .group = GROUP_VOLUMES,
    .summary = "Take a volume in Ceph from the host that has it",
    .details = "Ceph shuts the old server out at once, whether it is dead, frozen or running, and "
               "the volume is reserved for this host. Whatever was flushed is intact. Writes that "
               "were not flushed may be lost, as in a power cut. It needs no key.",
    .example = "redoubt takeover rbd:volumes/office",
    .takes = TAKES_JSON,
    .run = run_takeover,
};
COMMAND(takeover_command)
