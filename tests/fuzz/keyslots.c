/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Key slots, table and links after two rotations. The input is XORed over them: an edited slot must
 * never give a key, and nothing may give a wrong one.
 */
#include "crypto/keyslots.h"
#include "common/bytes.h"
#include "crypto/key_links.h"
#include "crypto/key_table.h"
#include "tests/fuzz/edited.h"
#include "tests/lib/tap.h"
#include "tests/sim/rig.h"

#include <errno.h>
#include <stdlib.h>

/* Memory times passes. A slot may ask for far more than a fuzzer can spare. */
#define AFFORDABLE_KIB 512

struct stored_keys {
    struct keyslots keyslots;
    uint8_t links[2][KEY_LINK_BYTES];
};

static struct stored_keys sound;
static struct key_links links;
static struct keyring *all_keys;
static struct passphrase *passphrase;

static void set_up(void)
{
    const struct kdf_cost cost = {.memory_kib = KDF_MEMORY_MIN >> 10, .passes = 1, .lanes = 1};
    tap_require(keyring_copy(rig_keyring(), 0, &all_keys) == 0);
    tap_require(passphrase_from_bytes("open sesame", 11, &passphrase) == 0);
    tap_require(keyslots_add(&sound.keyslots, all_keys, passphrase, &cost) == 0);
    for (size_t i = 0; i < COUNT_OF(sound.links); i++) {
        struct keyring *earlier = all_keys;
        tap_require(keyring_generate_next(earlier, &all_keys) == 0);
        tap_require(key_links_complete(&links, all_keys) == 0);
        tap_require(key_table_rotate(&sound.keyslots, all_keys, 0) == 0);
        keyring_free(earlier);
    }
    memcpy(sound.links, links.link, sizeof sound.links);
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

static void check_keys(const struct stored_keys *stored, const struct keyring *keyring)
{
    struct keyring *whole;
    memcpy(links.link, stored->links, sizeof stored->links);
    tap_require(key_links_follow(&links, keyring, &whole) == 0);
    /* With the table's epoch edited, the slot passes its own key off as the current one. */
    for (unsigned i = 0; keyring_at(whole, i); i++)
        if (!keyring_holds(all_keys, keyring_at(whole, i)))
            abort();
    const struct key_table *table = &stored->keyslots.table;
    if (key_table_authentic(table, whole) && !all_zero(table, sizeof *table) &&
        memcmp(table, &sound.keyslots.table, sizeof *table) != 0)
        abort();
    keyring_free(whole);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!passphrase)
        set_up();
    struct stored_keys stored = sound;
    /* The first two bytes say where, so that a short input reaches the table and the links. */
    for (size_t i = 2; i < size; i++)
        ((uint8_t *)&stored)[(get_le16(data) + i - 2) % sizeof stored] ^= data[i];
    if (!is_affordable(&stored.keyslots))
        return 0;

    struct keyring *keyring = NULL;
    uint64_t memory_needed;
    const int index = keyslots_unlock(&stored.keyslots, keyring_volume_id(all_keys), passphrase,
                                      &keyring, &memory_needed);
    const bool intact = memcmp(stored.keyslots.slot[index < 0 ? 0 : index], sound.keyslots.slot[0],
                               KEYSLOT_BYTES) == 0;
    if ((index >= 0 || index == -EKEYREVOKED) != intact)
        abort();
    if (index >= 0)
        check_keys(&stored, keyring);
    else if (memcmp(&stored.keyslots, &sound.keyslots, sizeof sound.keyslots) == 0)
        abort();
    keyring_free(keyring);
    return 0;
}
