/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * `redoubt key add`, `remove` and `change`. Each edits a copy of the slots, in which a new slot has
 * been opened once as a proof, and then stores the copy in one atomic step.
 */
#include "admin/binding/binding.h"
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "admin/commands/cmd_key.h"
#include "common/hex.h"
#include "common/units.h"
#include "crypto/key_table.h"
#include "crypto/secret.h"
#include "volume/unlock.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const struct command_option new_key_options[] = {
    {"new-key-file", OPTION_TEXT, "FILE", "read the new key from FILE, or - for standard input"},
    {"new-key-command", OPTION_TEXT, "COMMAND", "take the new key from a shell command's output"},
    {"kdf-memory", OPTION_SIZE, "SIZE", "memory that opening the new slot takes (default 256M)"},
    {"kdf-time", OPTION_DURATION, "TIME", "time that opening the new slot takes (default 1s)"},
    {0},
};

static const struct command_option recovery_options[] = {
    {"recovery", OPTION_FLAG, NULL, "make a random recovery key and print it"},
    {0},
};

static const struct command_option slot_options[] = {
    {"slot", OPTION_NUMBER, "N", "this slot, rather than the one that the key opens"},
    {"no-rotate", OPTION_FLAG, NULL, "keep the master key, so that the old key can read new data"},
    {0},
};

static bool is_standard_input(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

static int check_new_key_options(const struct invocation *invocation)
{
    if (option_given(invocation, "new-key-file") && option_given(invocation, "new-key-command"))
        return fail_usage(invocation, "give either --new-key-file or --new-key-command");
    if (is_standard_input(option_text(invocation, "key-file")) &&
        is_standard_input(option_text(invocation, "new-key-file")))
        return fail_usage(invocation, "only one of the two keys can come from standard input");
    return EXIT_DONE;
}

int keys_begin_edit(struct invocation *invocation, struct volume_keys *keys)
{
    if (keys->label.replica)
        return fail("a replica takes its key slots from each snapshot that it receives; change "
                    "them on the volume that sends");
    if (keys->served && !keys->key_loaded && keys->label.keyslots_count > 0)
        return fail("the server does not hold the key; run `redoubt key load` first");
    const int status = keys_unlock(invocation, keys);
    if (status == EXIT_DONE &&
        key_table_update(&keys->slots, keys->keyring, keyring_presented(keys->keyring)) != 0)
        return fail("the volume's key table does not fit this key, so it was edited; see `redoubt "
                    "scrub`");
    return status;
}

int keys_store(struct invocation *invocation, const struct volume_keys *keys)
{
    json_t *arguments =
        json_pack("{s:o, s:o}", "slots", hex_string(&keys->slots, sizeof keys->slots), "replaces",
                  hex_string(&keys->label.keyslots[0], sizeof keys->slots));
    const int status = keys->next ? keys_rotate(invocation, keys, arguments)
                                  : keys_call(invocation, keys, "key.store", arguments, NULL);
    if (status == EXIT_DONE)
        binding_forget(invocation->operands[0], &keys->label.keyslots[0], &keys->slots);
    return status;
}

static enum keyslot_kind kind_at(const struct volume_keys *keys, unsigned index)
{
    struct keyslot_info info;
    keyslots_describe(&keys->slots, index, &info);
    return info.kind;
}

int keys_check_room(const struct volume_keys *keys)
{
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++)
        if (kind_at(keys, i) == KEYSLOT_UNUSED)
            return EXIT_DONE;
    return fail("all %d key slots are in use; free one with `redoubt key remove`", KEYSLOT_COUNT);
}

static int note_added(int slot, json_t *result)
{
    if (slot == -EBADMSG)
        return fail("the new slot did not open when tried, so nothing was changed; test this "
                    "machine's memory");
    if (slot < 0)
        return fail("cannot make the new slot, so nothing was changed: %s", error_text(slot));
    json_object_set_new(result, "slot", json_integer(slot));
    return EXIT_DONE;
}

static void warn(const char *text)
{
    notice("%s", text);
}

static int add_passphrase(struct invocation *invocation, struct volume_keys *keys, json_t *result)
{
    struct key_source source = {
        .file = option_text(invocation, "new-key-file"),
        .command = option_text(invocation, "new-key-command"),
        .prompt = "New passphrase: ",
        .confirm = true,
        .volume_path = invocation->operands[0],
        .advice = "give the new one with --new-key-file or --new-key-command",
        .warn = warn,
    };
    struct problem problem;
    struct kdf_cost cost;
    struct passphrase *passphrase;
    if (choose_kdf_cost(option_value(invocation, "kdf-memory", 0),
                        option_value(invocation, "kdf-time", 0), &cost, &problem) != 0 ||
        key_source_read(&source, &passphrase, &problem) != 0)
        return fail("%s", problem.text);
    int slot = keyslots_add(&keys->slots, keys->next ?: keys->keyring, passphrase, &cost);
    passphrase_free(passphrase);
    return note_added(slot, result);
}

static int add_recovery_key(struct volume_keys *keys, json_t *result)
{
    struct passphrase *printed;
    int slot = keyslots_add_recovery(&keys->slots, keys->keyring, &printed);
    if (slot >= 0) {
        json_object_set_new(result, "recovery_key",
                            json_stringn((const char *)printed->bytes, printed->length));
        passphrase_free(printed);
    }
    return note_added(slot, result);
}

static void clear_slot(struct volume_keys *keys, unsigned index, json_t *result)
{
    keyslots_clear(&keys->slots, index);
    if (!json_object_get(result, "removed"))
        json_object_set_new(result, "removed", json_array());
    json_array_append_new(json_object_get(result, "removed"), json_integer(index));
}

/* A key that was added twice must not go on working through its other slot. */
static int clear_opened_slots(struct invocation *invocation, struct volume_keys *keys,
                              json_t *result)
{
    struct problem problem;
    const struct passphrase *passphrase;
    if (session_passphrase(invocation, true, &passphrase, &problem) != 0)
        return fail("%s", problem.text);

    uint64_t memory_needed = 0;
    int slot = (int)keys->opened;
    while (slot >= 0) {
        struct slot_key *again = NULL;
        clear_slot(keys, (unsigned)slot, result);
        slot = keyslots_open(&keys->slots, keys->label.id, passphrase, &again, &memory_needed);
        secret_free(again);
    }
    if (slot == -ENOMEM)
        notice("warning: the old key was not tried on a slot that needs %s of memory",
               format_size(memory_needed).text);
    return EXIT_DONE;
}

static int clear_chosen_slots(struct invocation *invocation, struct volume_keys *keys,
                              json_t *result)
{
    if (!option_given(invocation, "slot"))
        return clear_opened_slots(invocation, keys, result);
    uint64_t slot = option_value(invocation, "slot", 0);
    if (slot >= KEYSLOT_COUNT || kind_at(keys, (unsigned)slot) == KEYSLOT_UNUSED)
        return fail("there is no key in slot %" PRIu64 "; see `redoubt key list`", slot);
    clear_slot(keys, (unsigned)slot, result);
    return EXIT_DONE;
}

/* Whoever comes with the recovery key has lost the passphrase, and wants to keep the former. */
static int clear_lost_passphrase(struct volume_keys *keys, json_t *result)
{
    unsigned count = 0;
    unsigned lost = 0;
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        if (kind_at(keys, i) == KEYSLOT_PASSPHRASE &&
            binding_kind(&keys->slots, i) == UNLOCKER_NONE) {
            count++;
            lost = i;
        }
    }
    if (count > 1)
        return fail("the volume has %u passphrases; say which to replace with --slot", count);
    if (count == 1)
        clear_slot(keys, lost, result);
    return keys_check_room(keys);
}

static void print_edit(const json_t *result)
{
    uint64_t added = member_number(result, "slot");
    if (json_object_get(result, "recovery_key")) {
        notice("slot %" PRIu64 " opens with this recovery key, which is shown only once; print it "
               "and keep it away from this machine",
               added);
        puts(member_text(result, "recovery_key"));
        return;
    }
    const json_t *removed = json_object_get(result, "removed");
    for (size_t i = 0; i < json_array_size(removed); i++)
        printf("Removed the key in slot %d.\n",
               (int)json_integer_value(json_array_get(removed, i)));
    if (json_object_get(result, "slot"))
        printf("Added the new key in slot %" PRIu64 ".\n", added);
    if (member_flag(result, "rotated"))
        puts("Rotated the master key. With an old copy of its slot, the removed key still reads "
             "what "
             "existed before,\nbut nothing that is written from now on. Make a new key backup.");
    else if (removed)
        puts("The master key is the same. With an old copy of its slot, the removed key can still "
             "read new data,\nuntil `redoubt key rotate`.");
}

/* Stores and reports the edit if `status` says that it went well so far. Drops `result`. */
static int finish_edit(struct invocation *invocation, const struct volume_keys *keys, int status,
                       json_t *result)
{
    if (status == EXIT_DONE && keyslots_usable(&keys->slots) == 0)
        status = fail("that is the last key, and without one the data is lost; add another with "
                      "`redoubt key add` first");
    if (status == EXIT_DONE)
        status = keys_store(invocation, keys);
    if (status == EXIT_DONE && json_object_get(result, "removed")) {
        json_object_set_new(result, "rotated", json_boolean(keys->next));
        if (!keys->next && !option_given(invocation, "no-rotate"))
            keys_warn_of_lacking(invocation, keys);
    }
    if (status == EXIT_DONE)
        return print_result(invocation, result, print_edit);
    json_decref(result);
    return status;
}

static int add_key(struct invocation *invocation, struct volume_keys *keys)
{
    json_t *result = json_object();
    int status = keys_begin_edit(invocation, keys);
    if (status == EXIT_DONE)
        status = keys_check_room(keys);
    if (status == EXIT_DONE)
        status = option_given(invocation, "recovery") ? add_recovery_key(keys, result)
                                                      : add_passphrase(invocation, keys, result);
    return finish_edit(invocation, keys, status, result);
}

static int remove_key(struct invocation *invocation, struct volume_keys *keys)
{
    json_t *result = json_object();
    int status = keys_begin_edit(invocation, keys);
    if (status == EXIT_DONE)
        status = clear_chosen_slots(invocation, keys, result) ?: keys_shut_out(invocation, keys);
    return finish_edit(invocation, keys, status, result);
}

static int change_key(struct invocation *invocation, struct volume_keys *keys)
{
    json_t *result = json_object();
    int status = keys_begin_edit(invocation, keys);
    if (status == EXIT_DONE)
        status =
            kind_at(keys, keys->opened) == KEYSLOT_RECOVERY && !option_given(invocation, "slot")
                ? clear_lost_passphrase(keys, result)
                : clear_chosen_slots(invocation, keys, result);
    if (status == EXIT_DONE && json_object_get(result, "removed"))
        status = keys_shut_out(invocation, keys);
    if (status == EXIT_DONE)
        status = add_passphrase(invocation, keys, result);
    return finish_edit(invocation, keys, status, result);
}

static int run_add(struct invocation *invocation)
{
    for (const struct command_option *option = new_key_options; option->name; option++)
        if (option_given(invocation, "recovery") && option_given(invocation, option->name))
            return fail_usage(invocation, "a recovery key is random, so it takes no --%s",
                              option->name);
    int status = check_new_key_options(invocation);
    return status == EXIT_DONE ? with_keys(invocation, add_key) : status;
}

/* Without --slot the key that is given is the one to go, so it must be one that a person gives. */
static int with_old_key(struct invocation *invocation, keys_action *action)
{
    if (!option_given(invocation, "slot"))
        session_forgo_bindings(invocation);
    return with_keys(invocation, action);
}

static int run_remove(struct invocation *invocation)
{
    return with_old_key(invocation, remove_key);
}

static int run_change(struct invocation *invocation)
{
    int status = check_new_key_options(invocation);
    return status == EXIT_DONE ? with_old_key(invocation, change_key) : status;
}

static const struct command key_add = {
    .name = "key add",
    .operands = "VOL",
    .group = GROUP_KEYS,
    .summary = "Add a passphrase, key file or recovery key",
    .details = "Takes a key that already opens the volume, and asks for the new one unless an "
               "option gives it. A volume has eight slots. A recovery key goes to standard output, "
               "and works wherever a passphrase does.",
    .example = "redoubt key add office.rdbt --new-key-file /etc/redoubt/office.key\n"
               "redoubt key add office.rdbt --recovery",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {new_key_options, recovery_options},
    .run = run_add,
};
COMMAND(key_add)

static const struct command key_remove = {
    .name = "key remove",
    .operands = "VOL",
    .group = GROUP_KEYS,
    .summary = "Remove a key",
    .details = "Removes the key that is given or, with --slot, another. The last key cannot be "
               "removed. It also rotates the master key, so that earlier key backups, copies and "
               "replicas give the removed key only what existed before.",
    .example = "redoubt key remove office.rdbt --key-file old.key\n"
               "redoubt key remove office.rdbt --slot 2",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {slot_options},
    .run = run_remove,
};
COMMAND(key_remove)

static const struct command key_change = {
    .name = "key change",
    .operands = "VOL",
    .group = GROUP_KEYS,
    .summary = "Replace a passphrase or key file",
    .details = "Replaces the key that is given or, with --slot, another. Given the recovery key, "
               "it replaces the lost passphrase. The new key is tried before the old one goes, "
               "the master key is rotated, and no data is rewritten.",
    .example = "redoubt key change office.rdbt\n"
               "redoubt key change office.rdbt --key-file old.key --new-key-file new.key",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {new_key_options, slot_options},
    .run = run_change,
};
COMMAND(key_change)
