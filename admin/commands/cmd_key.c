/* SPDX-License-Identifier: BSD-3-Clause */
/* `redoubt key list`, `load` and `unload`, and the steps that all key commands share. */
#include "admin/commands/cmd_key.h"

#include "admin/binding/binding.h"
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "common/heap_text.h"
#include "common/units.h"
#include "control/label.h"
#include "volume/unlock.h"

#include <inttypes.h>
#include <stdio.h>

static int fetch_keys(struct invocation *invocation, struct volume_keys *keys)
{
    json_t *result;
    int status = session_call(invocation, "key.slots", NULL, &result);
    if (status != EXIT_DONE)
        return status;

    struct problem problem;
    keys->served = member_flag(result, "served");
    keys->key_loaded = member_flag(result, "key_loaded");
    const int error = label_decode(result, &keys->label, &problem);
    json_decref(result);
    return error ? fail("%s", problem.text) : EXIT_DONE;
}

int with_keys(struct invocation *invocation, keys_action *action)
{
    struct volume_keys keys = {0};
    int status = fetch_keys(invocation, &keys);
    if (status == EXIT_DONE)
        status = action(invocation, &keys);
    keyring_free(keys.keyring);
    keyring_free(keys.next);
    return status;
}

int keys_check_readable(const struct volume_keys *keys)
{
    if (keys->label.keyslots_count > 0)
        return EXIT_DONE;
    fail("both copies of the key slots are damaged; `redoubt key restore` puts back a backup");
    return EXIT_DAMAGE;
}

int keys_unlock(struct invocation *invocation, struct volume_keys *keys)
{
    int status = keys_check_readable(keys);
    if (status != EXIT_DONE)
        return status;
    struct problem problem;
    const struct passphrase *passphrase;
    if (session_key_for(invocation, &keys->label, true, &passphrase, &problem) != 0)
        return fail("%s", problem.text);

    /* The copies differ only after an interrupted change. Each is tried alone, to know which. */
    struct volume_label one_copy = keys->label;
    one_copy.keyslots_count = 1;
    for (unsigned i = 0; i < keys->label.keyslots_count; i++) {
        keys->slots = one_copy.keyslots[0] = keys->label.keyslots[i];
        int slot = unlock_label(&one_copy, passphrase, &keys->keyring, i == 0 ? &problem : NULL);
        if (slot >= 0) {
            keys->opened = (unsigned)slot;
            return EXIT_DONE;
        }
    }
    return fail("%s", problem.text);
}

static struct passphrase *token_of(const struct keyring *keyring)
{
    struct passphrase *token = secret_from_bytes(NULL, sizeof(struct key_token));
    if (token)
        keyring_export(keyring, (struct key_token *)token->bytes);
    return token;
}

int keys_call(struct invocation *invocation, const struct volume_keys *keys, const char *operation,
              json_t *arguments, json_t **result)
{
    struct passphrase *current = token_of(keys->keyring);
    struct passphrase *next = keys->next ? token_of(keys->next) : NULL;
    const struct control_request request = {
        .operation = operation,
        .arguments = arguments,
        .secrets = {current, next},
    };
    const bool held = current && (next || !keys->next);
    const int status = held ? session_send(invocation, &request, result) : fail("out of memory");
    if (!held)
        json_decref(arguments);
    passphrase_free(current);
    passphrase_free(next);
    return status;
}

static json_t *describe_slot(unsigned index, const struct keyslot_info *info)
{
    static const char *const states[] = {[KEYSLOT_READY] = "ready",
                                         [KEYSLOT_LACKS_HALF] = "needs-key",
                                         [KEYSLOT_SHUT_OUT] = "shut-out"};
    if (info->kind == KEYSLOT_UNREADABLE)
        return json_pack("{s:i, s:s}", "slot", index, "kind", "unreadable");

    /* Not authenticated, so it may be anything. */
    int64_t created_ms;
    if (__builtin_mul_overflow(info->created, 1000, &created_ms))
        created_ms = 0;
    return json_pack("{s:i, s:s, s:s, s:s, s:I, s:i, s:i, s:s}", "slot", index, "kind",
                     info->kind == KEYSLOT_RECOVERY ? "recovery" : "passphrase", "created",
                     format_time(created_ms).text, "kdf", "argon2id", "memory_bytes",
                     (json_int_t)info->cost.memory_kib << 10, "passes", info->cost.passes, "lanes",
                     info->cost.lanes, "state", states[info->state]);
}

static json_t *with_binding(json_t *slot, const struct keyslots *slots, unsigned index)
{
    const enum unlocker_kind kind = binding_kind(slots, index);
    AUTO_FREE char *place = binding_place(slots, index);
    if (kind != UNLOCKER_NONE) {
        json_object_set_new(slot, "kind", json_string(unlocker_name(kind)));
        json_object_set_new(slot, "bound_to", json_string(place ?: "elsewhere"));
    }
    return slot;
}

static void print_slots(const json_t *slots)
{
    struct table *table = table_new((const char *[]){"SLOT", "KIND", "CREATED", ">MEMORY",
                                                     ">PASSES", "ROTATION", "BOUND TO", NULL});
    for (size_t i = 0; i < json_array_size(slots); i++) {
        const json_t *slot = json_array_get(slots, i);
        table_cell(table, "%" PRIu64, member_number(slot, "slot"));
        table_cell(table, "%s", member_text(slot, "kind"));
        table_cell(table, "%s", member_text(slot, "created"));
        table_cell(table, "%s", format_size(member_number(slot, "memory_bytes")).text);
        table_cell(table, "%" PRIu64, member_number(slot, "passes"));
        table_cell(table, "%s", member_text(slot, "state"));
        table_cell(table, "%s", member_text(slot, "bound_to"));
    }
    table_print(table);
}

static int list_slots(struct invocation *invocation, struct volume_keys *keys)
{
    int status = keys_check_readable(keys);
    if (status != EXIT_DONE)
        return status;
    json_t *slots = json_array();
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        struct keyslot_info info;
        keyslots_describe(&keys->label.keyslots[0], i, &info);
        if (info.kind != KEYSLOT_UNUSED)
            json_array_append_new(
                slots, with_binding(describe_slot(i, &info), &keys->label.keyslots[0], i));
    }
    return print_result(invocation, slots, print_slots);
}

static int run_list(struct invocation *invocation)
{
    return with_keys(invocation, list_slots);
}

static void print_key_state(const json_t *result)
{
    printf("The key %s %s.\n", member_flag(result, "changed") ? "is now" : "was already",
           member_flag(result, "key_loaded") ? "loaded" : "unloaded");
}

static int send_passphrase(struct invocation *invocation, struct volume_keys *keys, json_t **result)
{
    struct problem problem;
    struct control_request request = {.operation = "key.load"};
    if (session_key_for(invocation, &keys->label, true, &request.secrets[0], &problem) != 0)
        return fail("%s", problem.text);
    request.arguments = json_pack("{s:b}", "passphrase", true);
    return session_send(invocation, &request, result);
}

static int send_master_key(struct invocation *invocation, struct volume_keys *keys, json_t **result)
{
    int status = keys_unlock(invocation, keys);
    return status == EXIT_DONE ? keys_call(invocation, keys, "key.load", NULL, result) : status;
}

static int load_key(struct invocation *invocation, struct volume_keys *keys)
{
    if (!keys->served)
        return fail("no server holds %s; start one with `redoubt serve`", invocation->operands[0]);
    json_t *result = NULL;
    int status = keys->label.replica ? send_passphrase(invocation, keys, &result)
                                     : send_master_key(invocation, keys, &result);
    return status == EXIT_DONE ? print_result(invocation, result, print_key_state) : status;
}

static int run_load(struct invocation *invocation)
{
    if (!option_given(invocation, "wait"))
        return with_keys(invocation, load_key);
    json_t *result = NULL;
    return key_wait(invocation, &result) ?: print_result(invocation, result, print_key_state);
}

static int run_unload(struct invocation *invocation)
{
    return session_report(invocation, "key.unload", json_object(), print_key_state);
}

static const struct command key_list = {
    .name = "key list",
    .operands = "VOL",
    .group = GROUP_KEYS,
    .summary = "List the key slots",
    .details = "Shows each slot's kind, age and the cost of opening it. Needs no key.",
    .example = "redoubt key list office.rdbt",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_list,
};
COMMAND(key_list)

static const struct command_option load_options[] = {
    {"wait", OPTION_FLAG, NULL, "ask nothing, and try the bindings until the server has its key"},
    {0},
};

static const struct command key_load = {
    .name = "key load",
    .operands = "VOL",
    .group = GROUP_KEYS,
    .summary = "Give a running server the key",
    .details = "For a server that started without the key, or after `redoubt key unload`. Clients "
               "that stayed connected carry on.",
    .example = "redoubt key load office.rdbt",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {load_options},
    .run = run_load,
};
COMMAND(key_load)

static const struct command key_unload = {
    .name = "key unload",
    .operands = "VOL",
    .group = GROUP_KEYS,
    .summary = "Make a running server forget the key",
    .details = "Flushes the volume and wipes its key from the server's memory. Reads and writes "
               "fail until `redoubt key load`, so unmount its filesystem first.",
    .example = "redoubt key unload office.rdbt",
    .takes = TAKES_KEY | TAKES_JSON,
    .run = run_unload,
};
COMMAND(key_unload)
