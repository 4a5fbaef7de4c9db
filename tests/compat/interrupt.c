/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Usage: interrupt VOLUME KEY-FILE SNAPSHOT CIPHER
 * For making fixtures: leaves a volume in the middle of moving to the cipher and of removing the
 * snapshot. No command can stop at a chosen step of either.
 */
#include "io/file.h"
#include "store/api/versions.h"
#include "store/volume_state.h"
#include "tests/lib/tap.h"
#include "volume/unlock.h"

static void start_resealing(struct volume *volume, const struct cipher *cipher)
{
    tap_require(cipher != NULL);
    tap_require(volume_set_encoding(volume, cipher->id, COMPRESSION_LZ4, true, NULL) == 0);
    for (int step = 0; step < 4; step++)
        tap_require(volume_reseal_step(volume, NULL) == 1);
}

static void start_deleting(struct volume *volume, const char *name)
{
    struct version_info snapshot;
    tap_require(version_find(volume, VERSION_SNAPSHOT, name, &snapshot, NULL) == 0);
    tap_require(version_delete(volume, snapshot.id, NULL) == 0);
    while (volume->super.reaping_cursor == 0)
        tap_require(volume_work(volume));
    tap_require(volume->super.reaping_cursor < VOLUME_BLOCKS_MAX && volume->super.resealing);
}

int main(int argc, char **argv)
{
    struct io *io;
    struct volume_label label;
    struct passphrase *passphrase;
    struct keyring *keyring;
    struct volume *volume;
    tap_require(argc == 5 && crypto_init() == 0);
    tap_require(io_file_open(argv[1], &(struct io_file_options){0}, &io) == 0);
    tap_require(volume_probe(io, &label, NULL) == 0);
    tap_require(passphrase_from_file(argv[2], &passphrase) == 0);
    tap_require(unlock_label(&label, passphrase, &keyring, NULL) >= 0);
    tap_require(volume_open(io, &(struct volume_options){.keyring = keyring}, &volume, NULL) == 0);

    start_resealing(volume, cipher_by_name(argv[4]));
    start_deleting(volume, argv[3]);

    tap_require(volume_close(volume, NULL) == 0);
    keyring_free(keyring);
    passphrase_free(passphrase);
    io->ops->close(io);
    return 0;
}
