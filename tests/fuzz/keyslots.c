/* SPDX-License-Identifier: BSD-3-Clause */
/* Key slots. The input is XORed over a sound set: an edited slot must never give a key. */
#include "crypto/keyslots.h"
#include "common/bytes.h"
#include "tests/fuzz/edited.h"
#include "tests/lib/tap.h"
#include "tests/sim/rig.h"

#include <stdlib.h>

/* Memory times passes. A slot may ask for far more than a fuzzer can spare. */
#define AFFORDABLE_KIB 512

static struct keyslots sound;
static struct passphrase *passphrase;

static void set_up(void)
{
    const struct kdf_cost cost = {.memory_kib = KDF_MEMORY_MIN >> 10, .passes = 1, .lanes = 1};
    const struct keyring *keyring = rig_keyring();
    tap_require(passphrase_from_bytes("open sesame", 11, &passphrase) == 0);
    tap_require(keyslots_add(&sound, keyring, passphrase, &cost) == 0);
}

static bool is_affordable(const struct keyslots *keyslots)
{
    for (unsigned i = 0; i < KEYSLOT_COUNT; i++) {
        struct keyslot_info info;
        keyslots_describe(keyslots, i, &info);
        if (info.cost.memory_kib > KDF_MEMORY_MAX >> 10)
            abort();
        if ((uint64_t)info.cost.memory_kib * info.cost.passes > AFFORDABLE_KIB)
            return false;
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!passphrase)
        set_up();
    struct keyslots keyslots = sound;
    for (size_t i = 0; i < min_u64(size, sizeof keyslots); i++)
        keyslots.slot[i / KEYSLOT_BYTES][i % KEYSLOT_BYTES] ^= data[i];
    if (!is_affordable(&keyslots))
        return 0;

    struct keyring *keyring = NULL;
    uint64_t memory_needed;
    int index = keyslots_unlock(&keyslots, keyring_volume_id(rig_keyring()), passphrase, &keyring,
                                &memory_needed);
    bool intact = memcmp(keyslots.slot[index < 0 ? 0 : index], sound.slot[0], KEYSLOT_BYTES) == 0;
    if ((index >= 0) != intact)
        abort();
    keyring_free(keyring);
    if (intact && keyslots_usable(&keyslots) == 0)
        abort();
    return 0;
}
