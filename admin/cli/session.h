/* SPDX-License-Identifier: BSD-3-Clause */
/* A command's use of volumes: the key from its options, progress on the terminal, and Ctrl-C. */
#ifndef REDOUBT_ADMIN_CLI_SESSION_H
#define REDOUBT_ADMIN_CLI_SESSION_H

#include "admin/cli/command.h"
#include "control/client.h"
#include "volume/unlock.h"

/*
 * Calls an operation on the volume that the first operand names, and drops `arguments`. Returns
 * EXIT_DONE, or prints the problem and returns EXIT_FAILED, or EXIT_DAMAGE for damaged metadata.
 * The volume stays open until the command ends. `result` may be NULL.
 */
int session_call(struct invocation *invocation, const char *operation, json_t *arguments,
                 json_t **result);
int session_send(struct invocation *invocation, const struct control_request *request,
                 json_t **result);

/* session_call, then print_result. `arguments` straight from json_pack, which may have failed. */
int session_report(struct invocation *invocation, const char *operation, json_t *arguments,
                   void (*as_text)(const json_t *result));

/* The handle behind those, for a command that deals with errors itself. */
struct control *session_control(struct invocation *invocation);

/* Options for control_new that behave the same way, for another volume or another role. */
struct control_options session_options(struct invocation *invocation);

/* Where the options and the environment say that the key is. It has no prompt. */
struct key_source session_key_source(const struct invocation *invocation);

/*
 * Lends the passphrase from --key-file, --key-command, $REDOUBT_KEY_FILE or, if `required`, a
 * prompt; -ENOKEY if there is none. It is read once, and wiped when the command ends.
 */
int session_passphrase(struct invocation *invocation, bool required,
                       const struct passphrase **passphrase, struct problem *problem);

/* The same, but before a prompt it tries this machine's bindings of those slots, unless NULL. */
int session_key_for(struct invocation *invocation, const struct volume_label *label, bool required,
                    const struct passphrase **passphrase, struct problem *problem);
void session_forgo_bindings(struct invocation *invocation);

/* Closes the volume and wipes the passphrase early. Returns an exit status. */
int session_end(struct invocation *invocation);

#endif
