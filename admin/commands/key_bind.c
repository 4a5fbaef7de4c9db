/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt key bind */
#include "admin/binding/binding.h"
#include "admin/cli/output.h"
#include "admin/cli/tang_trust.h"
#include "admin/commands/cmd_key.h"
#include "common/heap_text.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static bool has_recovery_key(const struct keyslots *slots)
{
    struct keyslot_info info = {0};
    for (unsigned i = 0; i < KEYSLOT_COUNT && info.kind != KEYSLOT_RECOVERY; i++)
        keyslots_describe(slots, i, &info);
    return info.kind == KEYSLOT_RECOVERY;
}

static void print_bound(const json_t *result)
{
    printf("Bound slot %" PRIu64 " to %s. The server, and this account's commands, now open the "
           "volume by themselves.\nIts other keys still work: remove any that lies on this "
           "machine as a file.\n",
           member_number(result, "slot"), member_text(result, "bound_to"));
}

/* The binding is on disk before its slot, so that no slot is ever without one. */
static int add_bound_slot(struct invocation *invocation, struct volume_keys *keys,
                          const struct unlocker *unlocker)
{
    struct problem problem;
    const struct keyslots before = keys->slots;
    const int slot =
        binding_add(invocation->operands[0], &keys->slots, keys->keyring, unlocker, &problem);
    if (slot < 0)
        return fail("%s; nothing was changed", problem.text);
    const int status = keys_store(invocation, keys);
    if (status != EXIT_DONE) {
        binding_forget(invocation->operands[0], &keys->slots, &before);
        return status;
    }
    return print_result(invocation,
                        json_pack("{s:i, s:s, s:s}", "slot", slot, "kind",
                                  unlocker_name(unlocker->kind), "bound_to",
                                  unlocker->url ?: "this TPM"),
                        print_bound);
}

static int bind_key(struct invocation *invocation, struct volume_keys *keys)
{
    if (keys->label.keyslots_count && !has_recovery_key(&keys->label.keyslots[0]))
        return fail("a TPM or a tang server can be lost, so first make a recovery key and print "
                    "it: redoubt key add %s --recovery",
                    invocation->operands[0]);
    struct unlocker unlocker = {.kind = option_given(invocation, "tpm2") ? UNLOCKER_TPM2
                                                                         : UNLOCKER_TANG,
                                .pcrs = option_text(invocation, "pcrs"),
                                .url = option_text(invocation, "tang"),
                                .thumbprint = option_text(invocation, "thumbprint")};
    AUTO_FREE char *confirmed = NULL;
    int status = keys_begin_edit(invocation, keys) ?: keys_check_room(keys);
    if (status == EXIT_DONE && unlocker.url && !unlocker.thumbprint) {
        status = tang_trust(unlocker.url, isatty(STDIN_FILENO), &confirmed);
        unlocker.thumbprint = confirmed;
    }
    return status ?: add_bound_slot(invocation, keys, &unlocker);
}

static int run_bind(struct invocation *invocation)
{
    const char *url = option_text(invocation, "tang"), *pcrs = option_text(invocation, "pcrs");
    const char *thumbprint = option_text(invocation, "thumbprint");
    if (option_given(invocation, "tpm2") == (url != NULL))
        return fail_usage(invocation, "give either --tpm2 or --tang URL");
    if (url ? pcrs != NULL : thumbprint != NULL)
        return fail_usage(invocation, "--pcrs goes with --tpm2, and --thumbprint with --tang");
    if (url && tang_url_fault(url))
        return fail_usage(invocation, "--tang: %s", tang_url_fault(url));
    if (thumbprint && tang_thumbprint_fault(thumbprint))
        return fail_usage(invocation, "--thumbprint: %s", tang_thumbprint_fault(thumbprint));
    return with_keys(invocation, bind_key);
}

static const struct command_option bind_options[] = {
    {"tpm2", OPTION_FLAG, NULL, "to this machine's TPM, through systemd-creds"},
    {"pcrs", OPTION_TEXT, "LIST",
     "only while these registers of the TPM, such as 7, stay as they are (default: always)"},
    {"tang", OPTION_TEXT, "URL", "to a tang server, through clevis"},
    {"thumbprint", OPTION_TEXT, "TEXT", "what `tang-show-keys` prints there (default: ask)"},
    {0},
};

static const struct command key_bind = {
    .name = "key bind",
    .operands = "VOL",
    .group = GROUP_KEYS,
    .summary = "Have a TPM or a tang server open the volume",
    .details = "Adds a slot that the server opens at boot, with no key on the disk. The volume "
               "must have a recovery key.\n\n"
               "A TPM keeps a stolen disk closed, but not a stolen machine. A tang server keeps "
               "both closed, unless the thief takes it too or can reach it.",
    .example = "redoubt key bind office.rdbt --tpm2\n"
               "redoubt key bind office.rdbt --tang http://192.0.2.7",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {bind_options},
    .run = run_bind,
};
COMMAND(key_bind)
