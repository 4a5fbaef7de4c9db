/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Usage: grow_history VOL COUNT, with $REDOUBT_KEY_FILE set.
 * Gives a stopped scratch volume that many snapshots, a changed block apart. It skips every sync,
 * as it only sets the scene for a measurement.
 */
#include "common/units.h"
#include "crypto/cipher.h"
#include "io/file.h"
#include "store/api/blocks.h"
#include "volume/unlock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static int skip_sync(struct io *io)
{
    (void)io;
    return 0;
}

static int grow(struct volume *volume, uint64_t count, struct problem *problem)
{
    struct version_info head;
    int error = version_find(volume, VERSION_HEAD, "", &head, problem);
    for (uint64_t i = 0; i < count && !error; i++) {
        char name[BLOCK_BYTES] = {0};
        (void)snprintf(name, sizeof name, "history-%" PRIu64, i);
        error = volume_write(volume, head.id, name, sizeof name,
                             head.record.size / count * i / BLOCK_BYTES * BLOCK_BYTES);
        if (error)
            return problem_set(problem, error, "cannot write: %s", error_text(error));
        error = snapshot_create(volume, head.id, &(struct snapshot_request){.name = name}, NULL,
                                problem);
    }
    return error;
}

static int unlock(struct io *io, struct keyring **keyring, struct problem *problem)
{
    struct volume_label label;
    struct passphrase *passphrase = NULL;
    int result = volume_probe(io, &label, problem);
    if (result == 0)
        result = key_source_read(&(struct key_source){.file = getenv("REDOUBT_KEY_FILE")},
                                 &passphrase, problem);
    if (result == 0)
        result = unlock_label(&label, passphrase, keyring, problem);
    passphrase_free(passphrase);
    return result < 0 ? result : 0;
}

static int open_and_grow(const char *path, uint64_t count, struct problem *problem)
{
    struct io *io;
    int error = io_file_open(path, &(struct io_file_options){0}, &io);
    if (error)
        return problem_set(problem, error, "cannot open %s: %s", path, error_text(error));
    struct io_ops hasty = *io->ops;
    hasty.sync = skip_sync;
    io->ops = &hasty;

    struct keyring *keyring = NULL;
    struct volume *volume = NULL;
    error = unlock(io, &keyring, problem);
    if (!error)
        error = volume_open(io, &(struct volume_options){.keyring = keyring}, &volume, problem);
    if (!error) {
        error = grow(volume, count, problem);
        const int close_error = volume_close(volume, error ? NULL : problem);
        error = error ? error : close_error;
    }
    keyring_free(keyring);
    io->ops->close(io);
    return error;
}

int main(int argc, char **argv)
{
    struct problem problem = {"usage: grow_history VOL COUNT"};
    uint64_t count;
    if (argc == 3 && !parse_number(argv[2], &count) && crypto_init() == 0 &&
        open_and_grow(argv[1], count, &problem) == 0)
        return EXIT_SUCCESS;
    (void)fprintf(stderr, "%s\n", problem.text);
    return EXIT_FAILURE;
}
