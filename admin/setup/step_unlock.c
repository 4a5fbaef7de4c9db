/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Has the volume open at boot in the way that was chosen, and in no other: the weakest way is the
 * one that a thief takes. The new one is proved before an old one goes, and each that goes rotates.
 */
#include "admin/binding/binding.h"
#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "admin/setup/recovery_sheet.h"
#include "admin/setup/step_key.h"
#include "common/child.h"
#include "common/heap_text.h"
#include "common/own_program.h"
#include "volume/backing.h"

#include <errno.h>
#include <unistd.h>

/* The server fails on a NAME.key that opens nothing, so it has these names while it may not. */
#define KEY_COMING "key-new"
#define KEY_GOING "key-old"

static enum keyslot_kind kind_of_slot(const struct volume_label *label, int slot)
{
    struct keyslot_info info;
    keyslots_describe(&label->keyslots[0], (unsigned)slot, &info);
    return info.kind;
}

/* One that is not the key file's. A new volume will have the key that setup was given. */
static bool has_passphrase(struct setup *setup)
{
    struct volume_label label;
    if (!setup_label(setup, &label))
        return setup->key_file;
    const int filed = slot_of_key_file(&label, setup_file(setup, "key"), NULL);
    const int going = slot_of_key_file(&label, setup_file(setup, KEY_GOING), NULL);
    for (int i = 0; i < KEYSLOT_COUNT; i++)
        if (i != filed && i != going && kind_of_slot(&label, i) == KEYSLOT_PASSPHRASE &&
            binding_kind(&label.keyslots[0], (unsigned)i) == UNLOCKER_NONE)
            return true;
    return false;
}

static bool new_way_works(struct setup *setup)
{
    switch (setup->unlock) {
    case UNLOCK_BY_BINDING:
        return setup->bound_slot >= 0;
    case UNLOCK_BY_PASSPHRASE:
        return has_passphrase(setup);
    case UNLOCK_BY_KEY_FILE:
        return path_exists(setup_file(setup, "key"));
    default:
        return true;
    }
}

/* One that is bound elsewhere is a lost machine's, except in Ceph, where a standby has its own. */
static int unwanted_bound_slot(struct setup *setup)
{
    struct volume_label label;
    if (setup->unlock == UNLOCK_AS_BEFORE || !setup_label(setup, &label))
        return -1;
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        AUTO_FREE char *place = binding_place(&label.keyslots[0], i);
        if ((int)i != setup->bound_slot && binding_kind(&label.keyslots[0], i) != UNLOCKER_NONE &&
            (place || !backing_image(setup->volume)))
            return (int)i;
    }
    return -1;
}

static bool has_unwanted_key_file(struct setup *setup)
{
    return setup->unlock != UNLOCK_AS_BEFORE && setup->unlock != UNLOCK_BY_KEY_FILE &&
           path_exists(setup_file(setup, "key"));
}

static const char *name_of_way(struct setup *setup)
{
    switch (setup->unlock) {
    case UNLOCK_BY_BINDING:
        return setup->unlocker.url ?: "the TPM";
    case UNLOCK_BY_PASSPHRASE:
        return "a typed passphrase";
    case UNLOCK_BY_KEY_FILE:
        return setup_file(setup, "key");
    default:
        return "the typed recovery key";
    }
}

static enum step_state look_at_unlock(struct setup *setup, const char **what)
{
    const bool is_cut_off = path_exists(setup_file(setup, KEY_GOING));
    if (setup->unlock == UNLOCK_AS_BEFORE) {
        *what = "take the old key file away";
        return is_cut_off ? STEP_TO_DO : STEP_UNWANTED;
    }
    *what = setup_text(setup, "have only %s open the volume at boot", name_of_way(setup));
    return done_if(!is_cut_off && !unlock_is_unsettled(setup) && new_way_works(setup) &&
                   !has_unwanted_key_file(setup) && unwanted_bound_slot(setup) < 0);
}

static int check_unlock(struct setup *setup, struct problem *problem)
{
    if (setup->unlock == UNLOCK_BY_PASSPHRASE && !setup->may_ask && !has_passphrase(setup))
        return problem_set(problem, -ENOTTY,
                           "a new passphrase must be typed: run this on a terminal, without --yes");
    if (setup->unlock == UNLOCK_BY_BINDING && setup->bound_slot < 0)
        return unlocker_try(&setup->unlocker, problem);
    return 0;
}

static int add_binding(struct setup *setup, struct problem *problem)
{
    const struct unlocker *unlocker = &setup->unlocker;
    struct words command = {0};
    const char *printed;
    words_add_all(&command, WORDS(own_program(), "key", "bind", "--json", setup->volume,
                                  setup_key_option(setup)));
    if (unlocker->url)
        words_add_all(&command, WORDS("--tang", unlocker->url,
                                      setup_text(setup, "--thumbprint=%s", unlocker->thumbprint)));
    else
        words_add(&command, "--tpm2");
    const int error = run_program(setup, command.list, &printed, problem);
    words_free(&command);
    json_t *result = json_loads(printed, 0, NULL);
    const bool is_known = json_unpack(result, "{s:i}", "slot", &setup->bound_slot) == 0;
    json_decref(result);
    return error || is_known ? error : problem_set(problem, -EPROTO, "`key bind` named no slot");
}

static int add_key_file(struct setup *setup, struct problem *problem)
{
    const char *coming = setup_file(setup, KEY_COMING), *file = setup_file(setup, "key");
    struct volume_label label;
    int error = 0;
    if (!setup_label(setup, &label) || slot_of_key_file(&label, coming, NULL) < 0)
        error = put_random_key(setup, coming, problem)
                    ?: run_program(setup,
                                   WORDS(own_program(), "key", "add", setup->volume,
                                         "--new-key-file", coming, "--kdf-memory=8M",
                                         "--kdf-time=0.01s", setup_key_option(setup)),
                                   NULL, problem);
    return error ?: rename_host_file(coming, file, problem);
}

static int add_new_way(struct setup *setup, struct problem *problem)
{
    if (setup->unlock == UNLOCK_BY_BINDING)
        return add_binding(setup, problem);
    if (setup->unlock == UNLOCK_BY_KEY_FILE)
        return add_key_file(setup, problem);
    return run_program(setup,
                       WORDS(own_program(), "key", "add", setup->volume, setup_key_option(setup)),
                       NULL, problem);
}

/* Aloud, since it says whether the key was rotated, and if not, what that still needs. */
static int remove_key(struct setup *setup, const char *which, const char *key_option,
                      struct problem *problem)
{
    pid_t pid = 0;
    const int error =
        child_start(WORDS(own_program(), "key", "remove", setup->volume, which, key_option),
                    &(struct child_options){.output = STDERR_FILENO}, &pid, problem);
    if (error || child_wait(pid, CHILD_FOREVER) == 0)
        return error;
    return problem_set(problem, -EIO, "an old key still opens the volume");
}

static int remove_old_key_file(struct setup *setup, struct problem *problem)
{
    const char *going = setup_file(setup, KEY_GOING);
    struct volume_label label;
    if (!setup_label(setup, &label))
        return problem_set(problem, -EIO, "cannot read the key slots of %s", setup->volume);
    const int slot = slot_of_key_file(&label, going, problem);
    int error = slot >= 0 || slot == -EKEYREJECTED ? 0 : slot;
    if (slot >= 0 && kind_of_slot(&label, slot) == KEYSLOT_RECOVERY)
        notice("warning: the key file held the recovery key, which a thief may find in the disk's "
               "free space. Make another with `redoubt key add --recovery`, and remove slot %d",
               slot);
    else if (slot >= 0)
        error = remove_key(setup, setup_text(setup, "--key-file=%s", going), NULL, problem);
    return error ?: remove_host_file(going, problem);
}

static int settle_unlock(struct setup *setup, struct problem *problem)
{
    if (setup->unlock != UNLOCK_BY_KEY_FILE && !recovery_key_is_out(setup))
        return problem_set(problem, -ENOKEY, "no key is taken away before a recovery key is shown");
    int error = reminder_set(setup, UNSENT_KEY, problem)
                    ?: (new_way_works(setup) ? 0 : add_new_way(setup, problem));
    for (int slot; !error && (slot = unwanted_bound_slot(setup)) >= 0;)
        error = remove_key(setup, setup_text(setup, "--slot=%d", slot), setup_key_option(setup),
                           problem);
    if (!error && has_unwanted_key_file(setup))
        error = rename_host_file(setup_file(setup, "key"), setup_file(setup, KEY_GOING), problem);
    if (!error && path_exists(setup_file(setup, KEY_GOING)))
        error = remove_old_key_file(setup, problem);
    return error ?: reminder_clear(setup, UNLOCK_UNSETTLED, problem);
}

const struct setup_step unlock_step = {.roles = STORAGE_HOST,
                                       .check = check_unlock,
                                       .look = look_at_unlock,
                                       .run = settle_unlock,
                                       .is_aside = true};
