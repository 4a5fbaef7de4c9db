/* SPDX-License-Identifier: BSD-3-Clause */
#include "control/control_record.h"

#include <stdio.h>

void control_record(struct control *control, const char *event, json_t *details)
{
    struct problem problem;
    json_t *arguments =
        json_pack("{s:s, s:o}", "event", event, "details", details ?: json_object());
    if (control_call(control, "log.record", arguments, NULL, &problem) != 0)
        (void)fprintf(stderr, "redoubt: the log has no entry for this: %s\n", problem.text);
}

const char *log_destination(const char *address)
{
    return address && *address ? address : "the far end of a command";
}
