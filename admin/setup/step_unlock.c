/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Has the volume open at boot in the way that was chosen, and in no other: the weakest way is the
 * one that a thief takes. The new one is proved before an old one goes, and each that goes rotates.
 */
#include "admin/binding/binding.h"
#include "admin/cli/output.h"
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

/* A passphrase that one of our key files holds is no secret, and goes with that file. */
static bool is_for_typing(struct setup *setup, const struct volume_label *label, int slot)
{
    return slot >= 0 && kind_of_slot(label, slot) == KEYSLOT_PASSPHRASE &&
           binding_kind(&label->keyslots[0], (unsigned)slot) == UNLOCKER_NONE &&
           !key_file_opens(label, setup_file(setup, "key"), slot) &&
           !key_file_opens(label, setup_file(setup, KEY_COMING), slot) &&
           !key_file_opens(label, setup_file(setup, KEY_GOING), slot);
}

/* Only one that is presented counts: any other slot may be that of a key file that is lost. */
static bool has_passphrase(struct setup *setup)
{
    struct volume_label label;
    if (!setup_label(setup, &label))
        return setup->key_file; /* which a new volume will have */
    if (setup->chosen_slot < 0 && setup->key_file) {
        const int slot = slot_of_key_file(&label, setup->key_file, NULL);
        setup->chosen_slot = is_for_typing(setup, &label, slot) ? slot : -1;
    }
    return setup->chosen_slot >= 0;
}

static bool new_way_works(struct setup *setup)
{
    switch (setup->unlock) {
    case UNLOCK_BY_BINDING:
        return setup->chosen_slot >= 0;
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
        if ((int)i != setup->chosen_slot && binding_kind(&label.keyslots[0], i) != UNLOCKER_NONE &&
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
        return "a typed key";
    }
}

static enum step_state look_at_unlock(struct setup *setup, const char **what)
{
    const bool is_cut_off =
        path_exists(setup_file(setup, KEY_GOING)) || path_exists(setup_file(setup, KEY_COMING));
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
                           "the passphrase must be typed: run this on a terminal, without --yes. "
                           "Or give one that the volume has with --key-file");
    struct problem cause;
    const bool is_untried = setup->unlock == UNLOCK_BY_BINDING && setup->chosen_slot < 0;
    const int error = is_untried ? unlocker_try(&setup->unlocker, &cause) : 0;
    return error ? problem_set(problem, error, "%s. Mend that, or give --unlock another way",
                               cause.text)
                 : 0;
}

/* Runs a command that adds a slot, and returns that. */
static int add_slot(struct setup *setup, const char *const *argv, struct problem *problem)
{
    const char *printed;
    int slot = -1;
    const int error = run_program(setup, argv, &printed, problem);
    if (error)
        return error;
    json_t *result = json_loads(printed, 0, NULL);
    (void)json_unpack(result, "{s:i}", "slot", &slot);
    json_decref(result);
    return slot >= 0 ? slot : problem_set(problem, -EPROTO, "`key %s` named no slot", argv[2]);
}

static int add_binding(struct setup *setup, struct problem *problem)
{
    const struct unlocker *unlocker = &setup->unlocker;
    struct words command = {0};
    words_add_all(&command, WORDS(own_program(), "key", "bind", "--json", setup->volume,
                                  setup_key_option(setup)));
    if (unlocker->url)
        words_add_all(&command, WORDS("--tang", unlocker->url,
                                      setup_text(setup, "--thumbprint=%s", unlocker->thumbprint)));
    else
        words_add(&command, "--tpm2");
    const int slot = add_slot(setup, command.list, problem);
    words_free(&command);
    setup->chosen_slot = slot < 0 ? -1 : slot;
    return slot < 0 ? slot : 0;
}

static bool admin_knows_passphrase(struct setup *setup, const struct volume_label *label)
{
    for (int i = 0; setup->may_ask && i < KEYSLOT_COUNT; i++)
        if (is_for_typing(setup, label, i))
            return is_confirmed("Does the volume have a passphrase that you know?");
    return false;
}

static int choose_passphrase(struct setup *setup, struct problem *problem)
{
    struct volume_label label;
    const int slot = setup_label(setup, &label) && admin_knows_passphrase(setup, &label)
                         ? slot_of_key(&label,
                                       &(struct key_source){.prompt = "That passphrase: ",
                                                            .advice = "give --key-file"},
                                       problem)
                         : add_slot(setup,
                                    WORDS(own_program(), "key", "add", "--json", setup->volume,
                                          setup_key_option(setup)),
                                    problem);
    if (slot < 0)
        return slot;
    if (!setup_label(setup, &label) || !is_for_typing(setup, &label, slot))
        return problem_set(problem, -EKEYREJECTED,
                           "that is the recovery key, or what a key file on this disk holds, so no "
                           "key was taken away. Choose another passphrase");
    setup->chosen_slot = slot;
    return 0;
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
    return choose_passphrase(setup, problem);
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

static int remove_key_file(struct setup *setup, const char *ending, struct problem *problem)
{
    const char *going = setup_file(setup, ending);
    struct volume_label label;
    if (!path_exists(going))
        return 0;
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

static int check_way_is_left(struct setup *setup, struct problem *problem)
{
    struct volume_label label;
    const bool is_left = setup_label(setup, &label) &&
                         (setup->unlock == UNLOCK_BY_KEY_FILE
                              ? slot_of_key_file(&label, setup_file(setup, "key"), NULL) >= 0
                              : setup->chosen_slot < 0 ||
                                    kind_of_slot(&label, setup->chosen_slot) != KEYSLOT_UNUSED);
    return is_left ? 0
                   : problem_set(problem, -ENOKEY,
                                 "%s does not open the volume now. Keep the recovery key at hand, "
                                 "and choose again with --unlock",
                                 name_of_way(setup));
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
        error = remove_key_file(setup, KEY_GOING, problem)
                    ?: rename_host_file(setup_file(setup, "key"), setup_file(setup, KEY_GOING),
                                        problem);
    return error ?: remove_key_file(setup, KEY_GOING, problem) ?: remove_key_file(setup, KEY_COMING, problem) ?: check_way_is_left(setup, problem) ?: reminder_clear(setup, UNLOCK_UNSETTLED, problem);
}

const struct setup_step unlock_step = {.roles = STORAGE_HOST,
                                       .check = check_unlock,
                                       .look = look_at_unlock,
                                       .run = settle_unlock,
                                       .is_aside = true};
