/* SPDX-License-Identifier: BSD-3-Clause */
/* What the `redoubt key` commands share. Each function returns an exit status. */
#ifndef REDOUBT_ADMIN_COMMANDS_CMD_KEY_H
#define REDOUBT_ADMIN_COMMANDS_CMD_KEY_H

#include "admin/cli/command.h"
#include "store/api/volume.h"

#include <jansson.h>

/* The slots of the volume that the first operand names. */
struct volume_keys {
    struct volume_label label;
    bool served;
    bool key_loaded;

    /* Set by keys_unlock. */
    struct keyring *keyring;
    struct keyslots slots; /* the copy that opened */
    unsigned opened;       /* the slot that did */

    struct keyring *next; /* if the edit is to rotate: the new master key, and the old behind it */
};

typedef int keys_action(struct invocation *invocation, struct volume_keys *keys);

/* Fetches the slots, runs the action, and wipes the master key if that was unlocked. */
int with_keys(struct invocation *invocation, keys_action *action);

/* Opens keys->label with the key that the command was given. */
int keys_unlock(struct invocation *invocation, struct volume_keys *keys);

/* Calls an operation with the unlocked master key, and any next one, as its secrets, and drops
 * `arguments`. */
int keys_call(struct invocation *invocation, const struct volume_keys *keys, const char *operation,
              json_t *arguments, json_t **result);

/* Fails for a volume whose slots are damaged in both copies. */
int keys_check_readable(const struct volume_keys *keys);

/* An edit: unlock, change keys->slots, and store them if nobody else has meanwhile. */
int keys_begin_edit(struct invocation *invocation, struct volume_keys *keys);
int keys_check_room(const struct volume_keys *keys);
int keys_store(struct invocation *invocation, const struct volume_keys *keys);

/* key_rotate.c. Once slots are cleared: draws the next master key, or notes why that must wait. */
int keys_shut_out(const struct invocation *invocation, struct volume_keys *keys);
void keys_warn_of_lacking(const struct invocation *invocation, const struct volume_keys *keys);
/* Stores an edit that rotates, and drops `arguments`. */
int keys_rotate(struct invocation *invocation, const struct volume_keys *keys, json_t *arguments);

/* key_wait.c. Returns once the key is loaded, or was unloaded, with a result like key.load's. */
int key_wait(struct invocation *invocation, json_t **result);

#endif
