/* SPDX-License-Identifier: BSD-3-Clause */
/* What a replica gives back in a restore test. No edit may pass for other contents. */
#include "store/api/excerpt.h"
#include "common/bytes.h"
#include "tests/fuzz/edited.h"
#include "tests/lib/tap.h"
#include "tests/sim/sample.h"

#include <stdlib.h>

#define BLOCKS 5 /* raw and packed ones, and a hole */
#define EDIT_BYTES 3

static struct excerpt sound, edited;
static size_t sound_length;
static uint8_t contents[BLOCKS * BLOCK_BYTES];

static void set_up(void)
{
    struct sample sample;
    struct rig rig;
    sample_build(&sample);
    rig_init(&rig, disk_copy(sample.replica));
    tap_require(rig_open(&rig) == 0);
    const struct version_id snapshot = rig_find(&rig, VERSION_SNAPSHOT, "2");
    tap_require(volume_read(rig.volume, snapshot, contents, sizeof contents, 0) == 0);
    tap_require(excerpt_read(rig.volume, snapshot, 0, BLOCKS, &sound, &sound_length) == 0);
    rig_free(&rig);
    sample_free(&sample);
}

/* Each edit is a place and the bits to flip there. A byte that is left over cuts the end off. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t plain[sizeof contents];
    struct snapshot_record record;
    if (!sound_length)
        set_up();
    memcpy(&edited, &sound, sound_length);
    for (; size >= EDIT_BYTES; data += EDIT_BYTES, size -= EDIT_BYTES)
        ((uint8_t *)&edited)[get_le16(data) % sound_length] ^= data[2];
    const size_t length = size ? sound_length * data[0] / 256 : sound_length;

    const int error = excerpt_open(&edited, length, rig_keyring(), 0, BLOCKS, &record, plain);
    const bool intact = length == sound_length && memcmp(&edited, &sound, length) == 0;
    if (error ? intact : memcmp(plain, contents, sizeof plain) != 0)
        abort();
    return 0;
}
