/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt recipher. */
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "volume/cipher_choice.h"

#include <stdio.h>

static void print_holdouts(const json_t *holdouts)
{
    printf("These keep blocks under another cipher until they are deleted:\n");
    struct table *table = table_new((const char *const[]){"KIND", "NAME", "CIPHERS", NULL});
    for (size_t i = 0; i < json_array_size(holdouts); i++) {
        const json_t *version = json_array_get(holdouts, i);
        const json_t *ciphers = json_object_get(version, "ciphers");
        for (size_t c = 0; c < json_array_size(ciphers); c++) {
            table_cell(table, "%s", c ? "" : member_text(version, "kind"));
            table_cell(table, "%s", c ? "" : member_text(version, "name"));
            table_cell(table, "%s", json_string_value(json_array_get(ciphers, c)));
        }
    }
    table_print(table);
}

static void print_outcome(const json_t *result)
{
    const char *cipher = member_text(result, "cipher");
    if (member_flag(result, "complete"))
        printf("The volume now uses %s throughout.\n", cipher);
    else if (member_flag(result, "resealing"))
        printf("New writes use %s. The server is rewriting older blocks; `redoubt status` shows "
               "when it is done.\n",
               cipher);
    else
        printf("New writes use %s. Some older blocks keep the cipher they had.\n", cipher);

    const json_t *holdouts = json_object_get(result, "other_ciphers");
    if (json_array_size(holdouts) > 0)
        print_holdouts(holdouts);
}

static int run(struct invocation *invocation)
{
    const char *name = option_text(invocation, "cipher");
    if (!name)
        return fail_usage(invocation, "--cipher is required; `redoubt ciphers` lists the choices");
    const bool allow_weak = option_given(invocation, "allow-weak-cipher");
    const struct cipher *cipher;
    struct problem problem;
    if (cipher_choose(name, allow_weak, &cipher, &problem) != 0)
        return fail_usage(invocation, "%s", problem.text);

    const bool new_writes_only = option_given(invocation, "new-writes-only");
    json_t *arguments =
        json_pack("{s:s, s:b, s:b, s:b}", "cipher", cipher->name, "allow_weak", allow_weak, "wait",
                  option_given(invocation, "wait"), "new_writes_only", new_writes_only);
    json_t *result;
    int status = session_call(invocation, "recipher", arguments, &result);
    if (status != EXIT_DONE)
        return status;

    json_t *items = json_object_get(result, "items");
    json_object_set_new(result, "other_ciphers", items ? json_incref(items) : json_array());
    json_object_del(result, "items");
    const bool passed_over =
        !new_writes_only && !member_flag(result, "resealing") && !member_flag(result, "complete");
    print_result(invocation, result, print_outcome);
    if (!passed_over)
        return EXIT_DONE;
    notice("some blocks are damaged and could not be rewritten; `redoubt scrub` names them");
    return EXIT_DAMAGE;
}

static const struct command_option options[] = {
    {"cipher", OPTION_TEXT, "NAME", "the cipher to change to; see `redoubt ciphers`"},
    {"allow-weak-cipher", OPTION_FLAG, NULL, "accept a cipher that protects little or nothing"},
    {"wait", OPTION_FLAG, NULL, "on a served volume, return only when all is rewritten"},
    {"new-writes-only", OPTION_FLAG, NULL, "leave old blocks as they are"},
    {0},
};

static const struct command recipher_command = {
    .name = "recipher",
    .operands = "VOL",
    .group = GROUP_KEYS,
    .summary = "change a volume's cipher",
    .details =
        "New writes use the new cipher at once. A server rewrites older blocks in the "
        "background; on a stopped volume this command does. After an interruption the work "
        "goes on where it stopped, when the volume is served or the command is run again.\n\n"
        "Snapshots never change, so they keep their blocks and their cipher, and the volume "
        "needs room for a second copy of what it shares with them. That is checked first.",
    .example = "redoubt recipher office.rdbt --cipher chacha20-poly1305 --wait",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {options},
    .run = run,
};
COMMAND(recipher_command)
