/* SPDX-License-Identifier: BSD-3-Clause */
/* Choosing how the volume opens at boot, and saying what that does against theft. */
#include "admin/binding/binding.h"
#include "admin/cli/tang_trust.h"
#include "admin/setup/host_files.h"
#include "admin/setup/recovery_sheet.h"
#include "admin/setup/step_key.h"
#include "admin/setup/wishes.h"
#include "common/heap_text.h"
#include "volume/location.h"

#include <glib.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>

#define CHOICES                                                                                    \
    "This machine has no TPM to open the volume at boot. The other ways are:\n"                    \
    "  passphrase   Somebody types it after each boot. A thief can read nothing.\n"                \
    "  http://HOST  A tang server opens it. A thief can read nothing without that server.\n"       \
    "  key-file     The key lies on this machine. A thief of it, or of its disks, reads all.\n"

static const char *take_unlock(struct setup *setup, const char *option, const char *text)
{
    (void)option;
    setup->unlock = !strcasecmp(text, "passphrase") ? UNLOCK_BY_PASSPHRASE
                    : !strcasecmp(text, "key-file") ? UNLOCK_BY_KEY_FILE
                                                    : UNLOCK_BY_BINDING;
    setup->unlocker = (struct unlocker){0};
    if (setup->unlock != UNLOCK_BY_BINDING)
        return NULL;
    if (!strcasecmp(text, "tpm2")) {
        setup->unlocker.kind = UNLOCKER_TPM2;
        return NULL;
    }
    setup->unlocker = (struct unlocker){UNLOCKER_TANG, .url = setup_text(setup, "%s", text)};
    return tang_url_fault(text) ? "write tpm2, passphrase, key-file, or a tang server's address "
                                  "as http://HOST"
                                : NULL;
}

static const char *take_thumbprint(struct setup *setup, const char *option, const char *text)
{
    (void)option;
    setup->unlocker.thumbprint = text;
    return setup->unlocker.url ? tang_thumbprint_fault(text) : "it goes with --unlock http://HOST";
}

static const char *take_key_file(struct setup *setup, const char *option, const char *text)
{
    (void)option;
    AUTO_FREE char *path = absolute_path(text);
    if (!path || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return "setup reads it more than once, so name a file; one in /run is on no disk";
    setup->key_file = setup_text(setup, "%s", path);
    return NULL;
}

static bool has_tpm(void)
{
    struct problem problem;
    const bool works = !unlocker_try(&(struct unlocker){.kind = UNLOCKER_TPM2}, &problem);
    if (!works && path_exists("/sys/class/tpmrm/tpmrm0"))
        notice("warning: %s. `apt install tpm2-tools` brings the libraries for it", problem.text);
    return works;
}

/* Else only the sheet would open the volume, and a script's output may never be read. */
static bool admin_holds_key(struct setup *setup)
{
    return volume_is_there(setup) && setup->key_file &&
           strcmp(setup->key_file, setup_file(setup, "key")) != 0;
}

static int choose(struct setup *setup, const struct invocation *invocation)
{
    struct wish wish = {"unlock", NULL, "passphrase", take_unlock};
    if (option_given(invocation, "unlock") || !unlock_is_unsettled(setup))
        return wish_take(setup, invocation, &wish);
    if (has_tpm()) {
        (void)take_unlock(setup, NULL, "tpm2");
        return EXIT_DONE;
    }
    if (!setup->may_ask && !admin_holds_key(setup))
        return fail_usage(invocation,
                          "no TPM works here, so say what opens the volume at boot: --unlock "
                          "passphrase, --unlock http://HOST for a tang server, --unlock key-file, "
                          "or --unlock tpm2 once there is one");
    setup->unlock = UNLOCK_BY_GIVEN_KEY;
    wish.question = CHOICES "Which is it to be?";
    return wish_take(setup, invocation, &wish);
}

int unlock_wishes_take(struct setup *setup, const struct invocation *invocation)
{
    struct unlocker *unlocker = &setup->unlocker;
    struct volume_label label;
    setup->may_ask = setup_may_ask(invocation);
    int status = wish_take(setup, invocation, &(struct wish){"key-file", .take = take_key_file})
                     ?: choose(setup, invocation)
                     ?: wish_take(setup, invocation,
                                  &(struct wish){"thumbprint", .take = take_thumbprint});
    setup->chosen_slot = !status && unlocker->kind && setup_label(setup, &label)
                             ? binding_find(&label.keyslots[0], unlocker)
                             : -1;
    if (!status && unlocker->url && !unlocker->thumbprint && setup->chosen_slot < 0) {
        AUTO_FREE char *confirmed = NULL;
        status = tang_trust(unlocker->url, setup->may_ask, &confirmed);
        unlocker->thumbprint = setup_text(setup, "%s", confirmed ?: "");
    }
    return status;
}

const char *unlock_way_in_use(struct setup *setup)
{
    struct volume_label label;
    if (setup->unlock == UNLOCK_BY_BINDING)
        return setup->unlocker.url ?: "tpm2";
    if (setup->unlock != UNLOCK_AS_BEFORE)
        return setup->unlock == UNLOCK_BY_KEY_FILE ? "key-file" : "passphrase";
    (void)setup_label(setup, &label);
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        AUTO_FREE char *place = binding_place(&label.keyslots[0], i);
        if (place)
            return binding_kind(&label.keyslots[0], i) == UNLOCKER_TANG
                       ? setup_text(setup, "%s", place)
                       : "tpm2";
    }
    return path_exists(setup_file(setup, "key")) ? "key-file" : "passphrase";
}

static bool is_on_a_disk(const char *file)
{
    struct statfs filesystem;
    return file && statfs(file, &filesystem) == 0 && filesystem.f_type != TMPFS_MAGIC;
}

void advise_on_unlocking(struct setup *setup)
{
    const char *file = setup_file(setup, "key");
    if (path_exists(file))
        notice("warning: a thief of this machine or its disks can read the volume with %s. "
               "`redoubt setup %s --unlock HOW` takes that key away",
               file, setup->name);
    else if (is_on_a_disk(setup->key_file))
        notice("warning: a thief who gets the disk with %s can read the volume, even once that "
               "file is deleted. Replace that key: see `redoubt key change --help`",
               setup->key_file);
    else if (setup->unlock == UNLOCK_BY_PASSPHRASE)
        (void)fputs("A thief can read neither a disk nor the whole machine, once it is off.\n",
                    stderr);
    else if (setup->unlocker.kind == UNLOCKER_TPM2)
        (void)fputs("The TPM opens the volume at boot. A stolen disk cannot be read, but the whole "
                    "machine can.\nAgainst that, give --unlock a tang server or a passphrase.\n",
                    stderr);
    else if (setup->unlocker.kind == UNLOCKER_TANG)
        (void)fputs("The tang server opens the volume at boot. A thief can read neither a disk nor "
                    "the whole\nmachine without it, so keep it in another room.\n",
                    stderr);
    if (setup->unlock == UNLOCK_BY_PASSPHRASE)
        (void)fprintf(stderr, "After each boot, run:\n    redoubt key load %s\n", setup->volume);
    else if (setup->unlock == UNLOCK_BY_GIVEN_KEY)
        notice("warning: there is no TPM. After each boot the share WAITS for `redoubt key load "
               "%s` and the key that you gave. `redoubt setup %s --unlock HOW` chooses another way",
               setup->volume, setup->name);
}
