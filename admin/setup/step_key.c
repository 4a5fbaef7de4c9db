/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/setup/step_key.h"

#include "admin/setup/host_files.h"
#include "admin/setup/host_programs.h"
#include "common/hex.h"
#include "control/client.h"
#include "crypto/hash.h"
#include "volume/backing.h"
#include "volume/unlock.h"

#include <errno.h>
#include <string.h>

#define KEY_BYTES 32

const char *setup_key_option(struct setup *setup)
{
    return setup_text(setup, "--key-file=%s", setup_file(setup, "key"));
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

/* What is wrong with the volume itself is for its own step to say. */
static int try_key(const char *volume, const char *file, struct problem *problem)
{
    struct io *io;
    struct volume_label label;
    if (open_backing(volume, &(struct io_file_options){.read_only = true}, &io, NULL))
        return 0;
    const int unreadable = volume_probe(io, &label, NULL);
    io->ops->close(io);
    if (unreadable)
        return 0;
    struct passphrase *passphrase = NULL;
    struct keyring *keyring = NULL;
    const int slot = key_source_read(&(struct key_source){.file = file}, &passphrase, problem)
                         ?: unlock_label(&label, passphrase, &keyring, problem);
    passphrase_free(passphrase);
    keyring_free(keyring);
    return slot < 0 ? slot : 0;
}

/* A server that runs has its key, perhaps from a source of the admin's own. */
static int check_key(struct setup *setup, struct problem *problem)
{
    const char *file = setup_file(setup, "key");
    struct problem cause;
    if (control_is_served(setup->volume) || !try_key(setup->volume, file, &cause))
        return 0;
    return problem_set(problem, -EKEYREJECTED,
                       "%s exists, and was left alone: %s. Put its key or its recovery key in %s, "
                       "or choose another name",
                       setup->volume, cause.text, file);
}

static enum step_state look_at_key(struct setup *setup, const char **what)
{
    const char *file = setup_file(setup, "key");
    *what = setup_text(setup, "make the key %s", file);
    return done_if(path_exists(file) || control_is_served(setup->volume));
}

static int make_key(struct setup *setup, struct problem *problem)
{
    const char *key;
    const int error = setup_random_key(setup, &key, problem);
    return error
               ?: put_host_file(setup_file(setup, "key"), setup_text(setup, "%s\n", key), FOR_ROOT,
                                problem);
}

const struct setup_step key_step = {
    .roles = STORAGE_HOST, .check = check_key, .look = look_at_key, .run = make_key};
