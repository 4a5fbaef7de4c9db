/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/cli/output.h"
#include "admin/cli/replica_options.h"
#include "admin/cli/session.h"
#include "control/label.h"

#include <stdio.h>

static void print_promoted(const json_t *result)
{
    printf("The volume is now a primary that starts from %s, taken at %s.\n",
           member_text(result, "name"), member_text(result, "time"));
    if (member_flag(result, "key_slots_dropped"))
        puts("The key slots have changed since that snapshot arrived, and nothing proves who "
             "changed them.\nOnly the one that you opened and the unchanged ones were kept: see "
             "`redoubt key list`,\nand add a missing passphrase or recovery key with `redoubt key "
             "add`.");
    if (member_flag(result, "rotated"))
        puts("It writes under a new master key.");
    const unsigned late = member_number(result, "snapshots_after_retirement");
    if (late)
        printf("It took %u of its snapshots as a primary, under a key that had been retired "
               "elsewhere.\nThey stay readable, but whoever knew that key could have made them.\n",
               late);
    const unsigned unreached = member_number(result, "snapshots_under_other_keys");
    if (unreached)
        printf("%u of its snapshots cannot be read with this key. They stay, and open with their "
               "own\nafter `redoubt demote`.\n",
               unreached);
}

static int run(struct invocation *invocation)
{
    struct control_request request = {.operation = "promote", .stream = -1};
    struct problem problem;
    struct volume_label label;
    const bool is_readable = label_of_volume(invocation->operands[0], &label, NULL) == 0;
    int error = session_key_for(invocation, is_readable ? &label : NULL, true, &request.secrets[0],
                                &problem);
    if (error)
        return fail_with(error, &problem);
    request.arguments = json_pack("{s:s, s:b, s:b}", "name", invocation->operands[1],
                                  "accept_damage", option_given(invocation, "accept-damage"),
                                  "accept_keys", option_given(invocation, "accept-keys"));
    json_t *result = NULL;
    int status = session_send(invocation, &request, &result);
    return status != EXIT_DONE ? status : print_result(invocation, result, print_promoted);
}

static const struct command_option options[] = {
    {"accept-damage", OPTION_FLAG, NULL, "go on even if some blocks are lost; they read as errors"},
    {"accept-keys", OPTION_FLAG, NULL, "go on even if the replica's master keys are in doubt"},
    {0},
};

static const struct command promote_command = {
    .name = "promote",
    .operands = "VOL SNAPSHOT",
    .group = GROUP_REPLICAS,
    .summary = "make a replica the primary, starting from a snapshot",
    .details = "`redoubt recover --dry-run` names the last clean snapshot. Promoting first checks "
               "every block of the snapshot with the key, and the replica's record of "
               "its free space. All snapshots and locks stay. From then on the volume takes no "
               "streams, and the passphrase given here opens it.",
    .example = "redoubt promote copy.rdbt tuesday",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {options},
    .run = run,
};
COMMAND(promote_command)
