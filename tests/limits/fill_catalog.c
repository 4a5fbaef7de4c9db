/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Usage: fill_catalog VOL COUNT, with $REDOUBT_KEY_FILE set.
 * Gives a new volume that many empty snapshots, in seconds: it writes their records directly.
 */
#include "common/units.h"
#include "store/reserve.h"
#include "tests/lib/tap.h"
#include "volume/open_volume.h"
#include "volume/unlock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void add_snapshot(struct volume *volume)
{
    struct record record = {
        .kind = VERSION_SNAPSHOT,
        .parent = SLOT_NONE,
        .generation = 1,
        .portable = {.size = volume->size, .cipher = volume->super.cipher},
    };
    uint32_t slot;
    volume_lock(volume);
    tap_require(reserve_wait(volume, URGENCY_TRIM, RECORD_CHANGE_PAGES) == 0);
    record.serial = volume->super.next_serial++;
    put_le64(record.portable.id, record.serial);
    (void)snprintf(record.portable.name, sizeof record.portable.name, "s%" PRIu64, record.serial);
    tap_require(
        snapshot_record_mac(&record.portable, volume->options.keyring, record.portable.mac) == 0 &&
        catalog_free_slot(&volume->catalog, &slot) == 0 &&
        catalog_put(&volume->catalog, slot, &record) == 0);
    volume_unlock(volume);
}

int main(int argc, char **argv)
{
    const struct key_source source = {.file = getenv("REDOUBT_KEY_FILE")};
    struct problem problem = {"usage: fill_catalog VOL COUNT"};
    struct passphrase *passphrase;
    struct keyring *keyring;
    struct open_volume *served;
    uint64_t count;
    if (argc != 3 || parse_number(argv[2], &count) || crypto_init() ||
        key_source_read(&source, &passphrase, &problem) ||
        open_volume_new(argv[1], &(struct open_volume_options){0}, &served, &problem) ||
        open_volume_unlock(served, passphrase, &keyring, &problem) ||
        open_volume_reopen(served, keyring, &problem))
        tap_bail("%s", problem.text);
    passphrase_free(passphrase);
    struct volume *volume = open_volume_enter(served);
    while (count-- > 0)
        add_snapshot(volume);
    open_volume_leave(served);
    return open_volume_close(served, NULL) ? EXIT_FAILURE : EXIT_SUCCESS;
}
