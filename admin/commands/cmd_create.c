/* SPDX-License-Identifier: BSD-3-Clause */
/* redoubt create */
#include "admin/cli/output.h"
#include "admin/cli/session.h"
#include "common/units.h"
#include "crypto/cipher.h"
#include "volume/backing.h"
#include "volume/cipher_choice.h"
#include "volume/location.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#define PLAUSIBLE_SIZE_MIN ((uint64_t)64 << 10)

static int choose_cipher(const struct invocation *invocation, struct volume_spec *spec)
{
    const char *name = option_text(invocation, "cipher");
    const struct cipher *cipher;
    struct problem problem;
    if (cipher_choose(name ? name : cipher_default()->name,
                      option_given(invocation, "allow-weak-cipher"), &cipher, &problem) != 0)
        return fail_usage(invocation, "%s", problem.text);
    spec->cipher = cipher->id;
    return EXIT_DONE;
}

static int read_spec(const struct invocation *invocation, struct volume_spec *spec)
{
    const char *compression = option_text(invocation, "compress");
    struct problem problem;
    if (!option_given(invocation, "size"))
        return fail_usage(invocation, "--size is missing: how large a disk should clients see?");
    spec->size = option_value(invocation, "size", 0);
    spec->capacity = option_value(invocation, "capacity", 0);
    if (spec->size == 0 || spec->size > VOLUME_SIZE_MAX)
        return fail_usage(invocation, "--size must be above 0 and at most %s",
                          format_size(VOLUME_SIZE_MAX).text);
    spec->size = (spec->size + SECTOR_BYTES - 1) / SECTOR_BYTES * SECTOR_BYTES;
    if (compression && strcasecmp(compression, "lz4") == 0)
        spec->compression = COMPRESSION_LZ4;
    else if (compression && strcasecmp(compression, "none") != 0)
        return fail_usage(invocation, "--compress must be lz4 or none");
    if (volume_name_check(invocation->operands[0], &problem) != 0)
        return fail_usage(invocation, "%s", problem.text);
    return choose_cipher(invocation, spec);
}

static int make_key(const struct invocation *invocation, struct volume_spec *spec,
                    struct keyring **keyring, struct problem *problem)
{
    struct key_source source = session_key_source(invocation);
    source.prompt = "Passphrase for the new volume: ";
    source.confirm = true;
    struct passphrase *passphrase = NULL;
    struct kdf_cost cost;
    int error = key_source_read(&source, &passphrase, problem);
    if (!error)
        error = choose_kdf_cost(option_value(invocation, "kdf-memory", 0),
                                option_value(invocation, "kdf-time", 0), &cost, problem);
    if (!error) {
        error = keyring_generate(keyring);
        int slot = error ? error : keyslots_add(&spec->keyslots, *keyring, passphrase, &cost);
        if (slot < 0)
            error = problem_set(problem, slot, "cannot make a key: %s", error_text(slot));
        else
            memcpy(spec->id, keyring_volume_id(*keyring), sizeof spec->id);
    }
    passphrase_free(passphrase);
    return error;
}

static int format(const char *path, bool existed, const struct volume_spec *spec,
                  const struct keyring *keyring, struct problem *problem)
{
    const struct io_file_options options = {.create = true};
    struct io *io;
    int error = open_backing(path, &options, &io, problem);
    if (error)
        return error;
    /* Only what was empty while we held the lock is ours to clear away. */
    uint64_t size = 1;
    bool was_empty = !io->fixed_size && io->ops->size(io, &size) == 0 && size == 0;
    error = volume_create(io, spec, keyring, problem);
    if (!error || !was_empty)
        io->ops->close(io);
    else if (backing_abandon(path, io, existed) != 0)
        notice("remove the unfinished volume %s yourself", path);
    return error;
}

static void print_volume(const json_t *status)
{
    printf("Created %s: %s, %s%s.\n", member_text(status, "path"),
           format_size(member_number(status, "size")).text, member_text(status, "cipher"),
           strcmp(member_text(status, "compression"), "lz4") == 0 ? ", lz4" : "");
    uint64_t size = member_number(status, "size"), capacity = member_number(status, "capacity");
    printf("Its capacity is %s, the most that it may take of the backing store.\n",
           format_size(capacity).text);
    if (member_number(status, "free_bytes") / 2 >= size)
        puts("That leaves room for a complete overwrite beside locked history.");
    else
        puts("That is too little for a complete overwrite beside locked history: an attack\n"
             "would fill the volume, though snapshots would survive. `redoubt resize` adds more.");
    if (json_object_get(status, "host_free_bytes") &&
        member_number(status, "host_free_bytes") < member_number(status, "free_bytes"))
        printf("Its filesystem has only %s free, so writes would be refused before then.\n",
               format_size(member_number(status, "host_free_bytes")).text);
    puts("Keep a copy of the key elsewhere: without it nobody can read the volume.");
}

static int run_create(struct invocation *invocation)
{
    const char *path = invocation->operands[0];
    struct volume_spec spec = {0};
    int status = read_spec(invocation, &spec);
    if (status)
        return status;
    /* The store checks too, but only after a passphrase has been typed twice. */
    struct problem problem;
    bool empty;
    int absence = backing_examine(path, &empty, &problem);
    if (absence && absence != -ENOENT)
        return fail("%s", problem.text);
    if (!empty)
        return fail("%s already exists and holds data, which was left alone; choose another "
                    "name, or see with `redoubt status` whether it is the volume that you want",
                    path);
    if (backing_check_capacity(path, spec.capacity ?: volume_default_capacity(spec.size),
                               &problem) != 0)
        return fail("%s", problem.text);

    struct keyring *keyring = NULL;
    int error = make_key(invocation, &spec, &keyring, &problem);
    if (!error) {
        catch_interrupts();
        error = format(path, !absence, &spec, keyring, &problem);
    }
    keyring_free(keyring);
    if (error == -ERANGE)
        return fail_usage(invocation, "%s", problem.text);
    if (error)
        return fail("%s", problem.text);
    if (spec.size < PLAUSIBLE_SIZE_MIN)
        notice("warning: %s is too small for a filesystem. A size without a unit is in bytes; for "
               "gigabytes write 100G",
               format_size(spec.size).text);
    const struct cipher *cipher = cipher_by_id(spec.cipher);
    if (cipher->weakness)
        notice("warning: %s is weak: %s", cipher->name, cipher->weakness);
    return session_report(invocation, "status", json_object(), print_volume);
}

static const struct command_option create_options[] = {
    {"size", OPTION_SIZE, "SIZE", "the size of the disk that clients see, such as 100G (required)"},
    {"capacity", OPTION_SIZE, "SIZE",
     "the most that it may take of the backing store, history included (default: room for a "
     "complete overwrite beside locked history, or all of a device)"},
    {"cipher", OPTION_TEXT, "NAME",
     "one of `redoubt ciphers` (default: the best for this machine)"},
    {"allow-weak-cipher", OPTION_FLAG, NULL, "accept a cipher that does not protect the data"},
    {"compress", OPTION_TEXT, "lz4|none", "compress blocks, whose sizes then show (default: none)"},
    {"kdf-memory", OPTION_SIZE, "SIZE", "memory that each try of a passphrase takes"},
    {"kdf-time", OPTION_DURATION, "TIME", "time that each try takes on this machine"},
    {0},
};

static const struct command create_command = {
    .name = "create",
    .operands = "VOL",
    .group = GROUP_VOLUMES,
    .summary = "Make a new, empty volume",
    .details = "VOL is a new file, by custom NAME.rdbt, a blank block device, or rbd:POOL/IMAGE "
               "for a new image in Ceph. A file or an image takes space only as it is written. "
               "Existing data is never overwritten.",
    .example = "redoubt create office.rdbt --size 100G --key-file office.key",
    .takes = TAKES_KEY | TAKES_JSON,
    .options = {create_options},
    .run = run_create,
};
COMMAND(create_command)
