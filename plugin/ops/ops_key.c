/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Key slots, and loading and unloading the key. The caller runs Argon2id and sends a key_token
 * as its first secret, so a server need not see a passphrase or spend the memory of a derivation.
 */
#include "common/hex.h"
#include "crypto/key_table.h"
#include "crypto/secret.h"
#include "ops/operation.h"
#include "ops/recording.h"

#include <errno.h>
#include <string.h>

/* From key.unload to the next key.load, nothing that runs unattended may bring the key back. */
#define UNLOADED_NOTE "key_unloaded"

static bool was_unloaded(struct call *call)
{
    json_t *notes = open_volume_notes(call->opened);
    const bool unloaded = json_is_true(json_object_get(notes, UNLOADED_NOTE));
    json_decref(notes);
    return unloaded;
}

/* From the label, which can be read even where the volume does not open. */
static int report_slots(struct call *call)
{
    struct volume_label label;
    int error = call_unpack(call, "{}");
    if (!error)
        error = volume_probe(open_volume_io(call->opened), &label, call->problem);
    if (error)
        return error;

    json_t *copies = json_array();
    for (unsigned i = 0; i < label.keyslots_count; i++)
        json_array_append_new(copies, hex_string(&label.keyslots[i], sizeof label.keyslots[i]));
    return call_reply(call, "{s:o, s:o, s:o, s:b, s:b, s:b, s:b}", "id",
                      hex_string(label.id, sizeof label.id), "copies", copies, "table",
                      hex_string(&label.keyslots[0].table, KEY_TABLE_BYTES), "replica",
                      label.replica, "served", open_volume_is_server(call->opened), "key_loaded",
                      open_volume_has_key(call->opened), "unloaded", was_unloaded(call));
}

static int take_key(struct call *call, unsigned secret, struct keyring **keyring)
{
    if (!call->secrets[secret] || call->secrets[secret]->length != sizeof(struct key_token))
        return problem_set(call->problem, -EINVAL, "the request lacks the volume's master key");
    struct volume_label label;
    int error = volume_probe(open_volume_io(call->opened), &label, call->problem);
    if (error)
        return error;
    error =
        keyring_import(label.id, (const struct key_token *)call->secrets[secret]->bytes, keyring);
    if (error)
        problem_set(call->problem, error, "cannot hold the key: %s", error_text(error));
    return error;
}

static int reopen_with_key(struct call *call)
{
    struct keyring *keyring = NULL;
    return take_key(call, 0, &keyring) ?: open_volume_reopen(call->opened, keyring, call->problem);
}

static int reopen_with_passphrase(struct call *call)
{
    struct keyring *keyring;
    int error = open_volume_unlock(call->opened, call->secrets[0], &keyring, call->problem);
    return error ? error : open_volume_reopen(call->opened, keyring, call->problem);
}

/* With "passphrase" the secret is one: only the server has the slots of a replica's snapshots. */
static int load_key(struct call *call)
{
    int is_passphrase = false, is_unattended = false;
    int error =
        call_unpack(call, "{s?b, s?b}", "passphrase", &is_passphrase, "unattended", &is_unattended);
    if (!error && is_unattended && was_unloaded(call))
        error = problem_set(call->problem, -ECANCELED, "it was unloaded meanwhile");
    if (!error && !call->secrets[0])
        error = problem_set(call->problem, -EINVAL, "the request lacks the volume's master key");
    if (error)
        return error;
    bool changed = !open_volume_has_key(call->opened);
    if (changed)
        error = is_passphrase ? reopen_with_passphrase(call) : reopen_with_key(call);
    if (changed && !error) {
        open_volume_set_note(call->opened, "key_awaited", NULL);
        open_volume_set_note(call->opened, UNLOADED_NOTE, NULL);
        call_record(call, "key-loaded", NULL);
    }
    return error ? error : call_reply(call, "{s:b, s:b}", "key_loaded", true, "changed", changed);
}

/* Whoever is to load the key says why it cannot, for the server's log and its status. */
static int note_awaited(struct call *call)
{
    json_t *reason;
    const int error = call_unpack(call, "{s:o}", "reason", &reason);
    if (error || !json_is_string(reason) || open_volume_has_key(call->opened) || was_unloaded(call))
        return error;
    json_t *notes = open_volume_notes(call->opened);
    if (!json_equal(reason, json_object_get(notes, "key_awaited"))) {
        struct problem line;
        problem_set(&line, 0, "waiting for its key: %s", json_string_value(reason));
        open_volume_log(call->opened, line.text);
        open_volume_set_note(call->opened, "key_awaited", json_copy(reason));
    }
    json_decref(notes);
    return 0;
}

static int unload_key(struct call *call)
{
    int error = call_unpack(call, "{}");
    if (error)
        return error;
    bool changed = open_volume_has_key(call->opened);
    open_volume_set_note(call->opened, UNLOADED_NOTE, json_true());
    open_volume_set_note(call->opened, "key_awaited", NULL);
    if (changed)
        error = open_volume_reopen(call->opened, NULL, call->problem);
    if (error && open_volume_has_key(call->opened))
        open_volume_set_note(call->opened, UNLOADED_NOTE, NULL);
    if (changed && !error)
        call_record(call, "key-unloaded", NULL);
    return error ? error : call_reply(call, "{s:b, s:b}", "key_loaded", false, "changed", changed);
}

struct slots_edit {
    struct keyslots slots;
    bool conditional; /* on the volume still having `expected`: two edits at once must not lose one
                       */
    struct keyslots expected;
    struct keyslots before;
};

/* Slots around any other key would lock the volume for good. */
static int check_master_key(struct call *call, const struct keyslots *slots)
{
    const struct keyring *held = open_volume_keyring(call->opened);
    if (!held)
        return problem_set(call->problem, -ENOKEY,
                           "the server does not hold the key; run `redoubt key load` first, or "
                           "stop the server");
    struct keyring *sent = NULL;
    struct key_table_info table;
    key_table_describe(&slots->table, &table);
    int error = take_key(call, 0, &sent);
    if (!error && !keyring_holds(held, keyring_current(sent)))
        error = problem_set(call->problem, -EKEYREJECTED, "these slots hold another volume's key");
    keyring_free(sent);
    if (!error &&
        (table.epoch != keyring_current(held)->epoch || !key_table_authentic(&slots->table, held)))
        error = problem_set(call->problem, -EAGAIN,
                            "these slots are not for the volume's present master key; nothing was "
                            "stored, so try again");
    return error;
}

static int check_edit(struct call *call, struct volume *volume, struct slots_edit *edit)
{
    struct volume_label label;
    volume_get_keyslots(volume, &edit->before);
    /* An earlier change of the slots may still be waiting for room on the host. */
    int error = volume_checkpoint(volume, call->problem)
                    ?: volume_probe(open_volume_io(call->opened), &label, call->problem);
    /* A replica has no key to compare. */
    if (!error && !label.replica)
        error = check_master_key(call, &edit->slots);
    if (!error && edit->conditional &&
        memcmp(edit->expected.slot, label.keyslots[0].slot, sizeof edit->expected.slot) != 0)
        error = problem_set(call->problem, -EAGAIN,
                            "the key slots changed meanwhile; nothing was stored, so try again");
    return error;
}

static int read_edit(struct call *call, struct slots_edit *edit)
{
    const char *slots, *replaces = NULL;
    int error = call_unpack(call, "{s:s, s?s}", "slots", &slots, "replaces", &replaces);
    if (error)
        return error;
    edit->conditional = replaces != NULL;
    if (!hex_decode(slots, &edit->slots, sizeof edit->slots) || !keyslots_usable(&edit->slots) ||
        (replaces && !hex_decode(replaces, &edit->expected, sizeof edit->expected)))
        return problem_set(call->problem, -EINVAL, "the request holds no usable key slot");
    return open_volume_is_server(call->opened) ? 0 : reopen_with_key(call);
}

/* With `store` false it only checks, and notes the slots that it checked against. */
static int enter_edit(struct call *call, struct slots_edit *edit, bool store)
{
    struct volume *volume = open_volume_enter(call->opened);
    if (!volume)
        return problem_set(call->problem, -ESHUTDOWN, "the server has closed the volume");
    open_volume_lock_changes(call->opened);
    int error = check_edit(call, volume, edit);
    if (!error && store)
        error = volume_set_keyslots(volume, &edit->slots, call->problem);
    open_volume_unlock_changes(call->opened);
    open_volume_leave(call->opened);
    return error;
}

/* {slots, replaces?} */
static int store_slots(struct call *call)
{
    struct slots_edit edit;
    const int error = read_edit(call, &edit) ?: enter_edit(call, &edit, true);
    if (!error)
        call_record_slots(call, &edit.before, &edit.slots);
    return error;
}

/* The same, with the next master key as the second secret -> {retired_ms} */
static int rotate_key(struct call *call)
{
    struct slots_edit edit;
    struct keyring *next = NULL;
    struct volume_label label;
    const int error =
        read_edit(call, &edit) ?: enter_edit(call, &edit, false) ?: take_key(call, 1, &next)
            ?: open_volume_rotate(call->opened, next, &edit.slots, &edit.before, call->problem)
            ?: volume_probe(open_volume_io(call->opened), &label, call->problem);
    if (error)
        return error;
    call_record_slots(call, &edit.before, &label.keyslots[0]);
    struct key_table_info table;
    key_table_describe(&label.keyslots[0].table, &table);
    return call_reply(call, "{s:I}", "retired_ms", (json_int_t)table.rotated_ms);
}

const struct operation key_operations[] = {
    {"key.slots", 0, NEEDS_NO_VOLUME, report_slots},
    {"key.store", 0, NEEDS_NO_VOLUME | NEEDS_WRITABLE_IO, store_slots},
    {"key.rotate", 0, NEEDS_NO_VOLUME | NEEDS_WRITABLE_IO, rotate_key},
    {"key.load", 0, NEEDS_NO_VOLUME | NEEDS_SERVER, load_key},
    {"key.awaited", 0, NEEDS_NO_VOLUME | NEEDS_SERVER, note_awaited},
    {"key.unload", 0, NEEDS_NO_VOLUME | NEEDS_SERVER, unload_key},
    {0},
};
