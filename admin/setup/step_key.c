/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/setup/step_key.h"

#include "admin/binding/binding.h"
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "common/hex.h"
#include "control/label.h"
#include "crypto/hash.h"
#include "crypto/secret.h"

#include <errno.h>
#include <string.h>

#define KEY_BYTES 32

const char *setup_key_file(struct setup *setup)
{
    const char *own = setup_file(setup, "key");
    return setup->key_file ?: path_exists(own) ? own : NULL;
}

const char *setup_key_option(struct setup *setup)
{
    const char *file = setup_key_file(setup);
    return file ? setup_text(setup, "--key-file=%s", file) : NULL;
}

int setup_random_key(struct setup *setup, const char **key, struct problem *problem)
{
    uint8_t bytes[KEY_BYTES] = {0};
    char digits[2 * KEY_BYTES + 1];
    const int error = random_bytes(bytes, sizeof bytes);
    hex_encode(bytes, sizeof bytes, digits);
    *key = setup_text(setup, "%s", digits);
    explicit_bzero(bytes, sizeof bytes);
    explicit_bzero(digits, sizeof digits);
    return error ? problem_set(problem, error, "cannot make a key: %s", error_text(error)) : 0;
}

int put_random_key(struct setup *setup, const char *file, struct problem *problem)
{
    const char *key;
    const int error = setup_random_key(setup, &key, problem);
    return error ?: put_host_file(file, setup_text(setup, "%s\n", key), FOR_ROOT, problem);
}

bool setup_label(struct setup *setup, struct volume_label *label)
{
    if (volume_is_there(setup) && label_of_volume(setup->volume, label, NULL) == 0 &&
        label->keyslots_count > 0)
        return true;
    *label = (struct volume_label){0};
    return false;
}

int slot_of_key(const struct volume_label *label, const struct key_source *source,
                struct problem *problem)
{
    struct passphrase *passphrase = NULL;
    struct keyring *keyring = NULL;
    const int slot = key_source_read(source, &passphrase, problem)
                         ?: unlock_label(label, passphrase, &keyring, problem);
    passphrase_free(passphrase);
    keyring_free(keyring);
    return slot;
}

int slot_of_key_file(const struct volume_label *label, const char *file, struct problem *problem)
{
    return slot_of_key(label, &(struct key_source){.file = file}, problem);
}

bool key_file_opens(const struct volume_label *label, const char *file, int slot)
{
    struct keyslots alone = {0};
    struct passphrase *passphrase = NULL;
    struct slot_key *opened = NULL;
    uint64_t memory_needed = 0;
    memcpy(alone.slot[slot], label->keyslots[0].slot[slot], KEYSLOT_BYTES);
    const bool opens = !key_source_read(&(struct key_source){.file = file}, &passphrase, NULL) &&
                       keyslots_open(&alone, label->id, passphrase, &opened, &memory_needed) >= 0;
    passphrase_free(passphrase);
    secret_free(opened);
    return opens;
}

bool unlock_is_unsettled(struct setup *setup)
{
    struct volume_label label;
    if (reminder_is_set(setup, UNLOCK_UNSETTLED))
        return true;
    return !path_exists(setup_file(setup, "key")) && !unit_is_enabled(setup, SERVER_UNIT) &&
           !(setup_label(setup, &label) && binding_any_here(&label.keyslots[0]));
}

/* A server that runs has its key, perhaps from a source of the admin's own. */
static bool needs_key(struct setup *setup)
{
    const char *what;
    return server_step.look(setup, &what) != STEP_DONE ||
           unlock_step.look(setup, &what) == STEP_TO_DO;
}

/* What is wrong with the volume itself is for its own step to say. */
static int check_key(struct setup *setup, struct problem *problem)
{
    const char *file = setup_key_file(setup);
    struct volume_label label;
    struct problem cause = {"nothing on this machine opens it"};
    if (!setup_label(setup, &label) || !needs_key(setup))
        return 0;
    if (file ? slot_of_key_file(&label, file, &cause) >= 0
             : setup->may_ask || binding_any_here(&label.keyslots[0]))
        return 0;
    return problem_set(problem, -EKEYREJECTED,
                       "%s exists, and was left alone: %s. Give its key or its recovery key with "
                       "--key-file, or choose another name",
                       setup->volume, cause.text);
}

static bool lacks_first_key(struct setup *setup)
{
    return !volume_is_there(setup) && !setup_key_file(setup);
}

static enum step_state look_at_key(struct setup *setup, const char **what)
{
    if (!unlock_is_unsettled(setup))
        return STEP_UNWANTED;
    *what = "have a key to work with";
    return done_if(reminder_is_set(setup, UNLOCK_UNSETTLED) && !lacks_first_key(setup));
}

/* On the disk, so that a power cut loses no volume. step_unlock.c takes it away and rotates. */
static int make_key(struct setup *setup, struct problem *problem)
{
    const int error = reminder_set(setup, UNLOCK_UNSETTLED, problem);
    if (error || !lacks_first_key(setup))
        return error;
    return put_random_key(setup, setup_file(setup, "key"), problem);
}

const struct setup_step key_step = {
    .roles = STORAGE_HOST, .check = check_key, .look = look_at_key, .run = make_key};
