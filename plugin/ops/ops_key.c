/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Key slots, and loading and unloading the key. The caller runs Argon2id and sends the master key
 * as its first secret, so a server need not see a passphrase or spend the memory of a derivation.
 */
#include "common/hex.h"
#include "crypto/secret.h"
#include "ops/operation.h"
#include "ops/recording.h"

#include <errno.h>
#include <string.h>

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
    return call_reply(call, "{s:o, s:o, s:b, s:b, s:b}", "id",
                      hex_string(label.id, sizeof label.id), "copies", copies, "replica",
                      label.replica, "served", open_volume_is_server(call->opened), "key_loaded",
                      open_volume_has_key(call->opened));
}

static int check_master_key_sent(struct call *call)
{
    if (call->secrets[0] && call->secrets[0]->length == MASTER_KEY_BYTES)
        return 0;
    return problem_set(call->problem, -EINVAL, "the request lacks the volume's master key");
}

static int reopen_with_key(struct call *call)
{
    struct volume_label label;
    struct keyring *keyring;
    int error = volume_probe(open_volume_io(call->opened), &label, call->problem);
    if (error)
        return error;
    error = keyring_import(label.id, call->secrets[0]->bytes, &keyring);
    if (error)
        return problem_set(call->problem, error, "cannot hold the key: %s", error_text(error));
    return open_volume_reopen(call->opened, keyring, call->problem);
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
    int is_passphrase = false;
    int error = call_unpack(call, "{s?b}", "passphrase", &is_passphrase);
    if (!error && !(is_passphrase && call->secrets[0]))
        error = check_master_key_sent(call);
    if (error)
        return error;
    bool changed = !open_volume_has_key(call->opened);
    if (changed)
        error = is_passphrase ? reopen_with_passphrase(call) : reopen_with_key(call);
    if (changed && !error) {
        open_volume_set_note(call->opened, "key_awaited", NULL);
        call_record(call, "key-loaded", NULL);
    }
    return error ? error : call_reply(call, "{s:b, s:b}", "key_loaded", true, "changed", changed);
}

/* Whoever is to load the key says why it cannot, for the server's log and its status. */
static int note_awaited(struct call *call)
{
    json_t *reason;
    const int error = call_unpack(call, "{s:o}", "reason", &reason);
    if (error || !json_is_string(reason) || open_volume_has_key(call->opened))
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
    bool changed = open_volume_has_key(call->opened);
    if (!error && changed)
        error = open_volume_reopen(call->opened, NULL, call->problem);
    if (changed && !error)
        call_record(call, "key-unloaded", NULL);
    return error ? error : call_reply(call, "{s:b, s:b}", "key_loaded", false, "changed", changed);
}

/* Slots around any other key would lock the volume for good. A replica has no key to compare. */
static int check_master_key(struct call *call, const struct volume_label *label)
{
    const struct keyring *held = open_volume_keyring(call->opened);
    if (!held && !label->replica)
        return problem_set(call->problem, -ENOKEY,
                           "the server does not hold the key; run `redoubt key load` first, or "
                           "stop the server");
    if (held && !secret_equal(keyring_master(held), call->secrets[0]->bytes, MASTER_KEY_BYTES))
        return problem_set(call->problem, -EKEYREJECTED, "these slots hold another volume's key");
    return 0;
}

static int replace_slots(struct call *call, struct volume *volume, const struct keyslots *slots,
                         const struct keyslots *expected)
{
    struct volume_label label;
    /* An earlier change of the slots may still be waiting for room on the host. */
    int error = volume_checkpoint(volume, call->problem);
    if (!error)
        error = volume_probe(open_volume_io(call->opened), &label, call->problem);
    if (!error)
        error = check_master_key(call, &label);
    if (error)
        return error;
    if (expected && memcmp(expected, &label.keyslots[0], sizeof *expected) != 0)
        return problem_set(call->problem, -EAGAIN,
                           "the key slots changed meanwhile; nothing was stored, so try again");
    return volume_set_keyslots(volume, slots, call->problem);
}

/* With "replaces", only if the volume still has those: two edits at once must not lose one. */
static int store_slots(struct call *call)
{
    json_t *given, *replaces = NULL;
    struct keyslots slots, expected, before;
    int error = call_unpack(call, "{s:o, s?o}", "slots", &given, "replaces", &replaces);
    if (!error)
        error = check_master_key_sent(call);
    if (error)
        return error;
    if (!hex_decode(json_string_value(given), &slots, sizeof slots) ||
        keyslots_usable(&slots) == 0 ||
        (replaces && !hex_decode(json_string_value(replaces), &expected, sizeof expected)))
        return problem_set(call->problem, -EINVAL, "the request holds no usable key slot");

    error = open_volume_is_server(call->opened) ? 0 : reopen_with_key(call);
    if (error)
        return error;
    struct volume *volume = open_volume_enter(call->opened);
    if (!volume)
        return problem_set(call->problem, -ESHUTDOWN, "the server has closed the volume");
    open_volume_lock_changes(call->opened);
    volume_get_keyslots(volume, &before);
    error = replace_slots(call, volume, &slots, replaces ? &expected : NULL);
    open_volume_unlock_changes(call->opened);
    open_volume_leave(call->opened);
    if (!error)
        call_record_slots(call, &before, &slots);
    return error;
}

const struct operation key_operations[] = {
    {"key.slots", 0, NEEDS_NO_VOLUME, report_slots},
    {"key.store", 0, NEEDS_NO_VOLUME | NEEDS_WRITABLE_IO, store_slots},
    {"key.load", 0, NEEDS_NO_VOLUME | NEEDS_SERVER, load_key},
    {"key.awaited", 0, NEEDS_NO_VOLUME | NEEDS_SERVER, note_awaited},
    {"key.unload", 0, NEEDS_NO_VOLUME | NEEDS_SERVER, unload_key},
    {0},
};
