/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * redoubt key load --wait. It is a process of its own because a TPM takes root, which the server's
 * account and sandbox are there to keep from it. Its first line of output ends the first try.
 */
#include "admin/binding/binding.h"
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "admin/commands/cmd_key.h"
#include "common/bytes.h"
#include "common/systemd_notify.h"
#include "common/units.h"
#include "control/label.h"
#include "volume/describe.h"

#include <errno.h>
#include <stdio.h>

#define PAUSE_MIN_MS 500
#define PAUSE_MAX_MS 10000

static int load_secret(struct control *control, const struct passphrase *secret,
                       struct problem *problem)
{
    const struct control_request request = {
        .operation = "key.load",
        .arguments = json_pack("{s:b, s:b}", "passphrase", true, "unattended", true),
        .secrets = {secret}};
    return control_send(control, &request, NULL, problem);
}

static int load_from_binding(struct control *control, const struct keyslots *slots,
                             struct problem *problem)
{
    struct passphrase *secret = NULL;
    const int error =
        binding_open(slots, &secret, problem) ?: load_secret(control, secret, problem);
    passphrase_free(secret);
    if (error)
        (void)control_call(control, "key.awaited",
                           json_pack("{s:o}", "reason", describe_text(problem->text)), NULL, NULL);
    return error;
}

/* A replica needs no key. `result` is set on success. */
static int try_once(struct control *control, json_t **result, struct problem *problem)
{
    struct volume_label label = {0};
    json_t *reply = NULL;
    int error = control_call(control, "key.slots", NULL, &reply, problem)
                    ?: label_decode(reply, &label, problem);
    const bool had_key = member_flag(reply, "key_loaded");
    const bool unloaded = !had_key && member_flag(reply, "unloaded");
    const bool wanted = !had_key && !unloaded && !label.replica;
    json_decref(reply);
    if (!error && unloaded)
        notice("the key was unloaded on purpose; `redoubt key load` without --wait brings it back");
    if (!error && wanted)
        error = load_from_binding(control, &label.keyslots[0], problem);
    if (!error)
        *result = json_pack("{s:b, s:b}", "key_loaded", had_key || wanted, "changed", wanted);
    return error;
}

int key_wait(struct invocation *invocation, json_t **result)
{
    if (option_given(invocation, "key-file") || option_given(invocation, "key-command"))
        return fail_usage(invocation, "--wait takes the key from a binding, and from no option");
    struct control *control =
        control_new(invocation->operands[0], &(struct control_options){.served_only = true});
    if (!control)
        return fail("out of memory");
    struct problem problem, told = {""};
    for (uint64_t pause_ms = PAUSE_MIN_MS; try_once(control, result, &problem);
         pause_ms = min_u64(2 * pause_ms, PAUSE_MAX_MS)) {
        if (!invocation->json && strcmp(problem.text, told.text) != 0)
            printf("Waiting for the key: %s.\n", problem.text);
        (void)fflush(stdout);
        if (!*told.text)
            notify_ready();
        told = problem;
        sleep_ms(pause_ms);
    }
    notify_ready();
    (void)control_close(control, NULL);
    return EXIT_DONE;
}
