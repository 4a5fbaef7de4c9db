/* SPDX-License-Identifier: BSD-3-Clause */
/* Key slots, recovery keys and the costs of Argon2id. */
#include "common/bytes.h"
#include "crypto/keyslots.h"
#include "tests/lib/tap.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

static const struct kdf_cost cheap = {.memory_kib = 64, .passes = 1, .lanes = 1};
static struct keyring *keyring;

static struct passphrase *text(const char *words)
{
    struct passphrase *passphrase;
    tap_require(passphrase_from_bytes(words, strlen(words), &passphrase) == 0);
    return passphrase;
}

static int add(struct keyslots *slots, const char *words)
{
    struct passphrase *passphrase = text(words);
    int result = keyslots_add(slots, keyring, passphrase, &cheap);
    passphrase_free(passphrase);
    return result;
}

static int unlock_as(const uint8_t *volume_id, const struct keyslots *slots, const char *words)
{
    struct passphrase *passphrase = text(words);
    struct keyring *opened = NULL;
    uint64_t memory_needed;
    int result = keyslots_unlock(slots, volume_id, passphrase, &opened, &memory_needed);
    tap_require(result < 0 || keyring_holds(opened, keyring_current(keyring)));
    keyring_free(opened);
    passphrase_free(passphrase);
    return result;
}

static int unlock(const struct keyslots *slots, const char *words)
{
    return unlock_as(keyring_volume_id(keyring), slots, words);
}

static void test_adding_and_removing(void)
{
    struct keyslots slots = {0};
    tap_is(unlock(&slots, "0"), -ENOKEY, "no slots are told apart from a wrong key");

    bool right = true;
    for (int i = 0; i < KEYSLOT_COUNT; i++) {
        char words[] = {(char)('0' + i), 0};
        right &= add(&slots, words) == i && unlock(&slots, words) == i;
    }
    tap_ok(right, "eight passphrases each open their slot");
    tap_is(add(&slots, "8"), -EXFULL, "a ninth is refused");
    tap_is(unlock(&slots, "8"), -EKEYREJECTED, "and opens nothing");
    tap_ok(!memmem(&slots, sizeof slots, keyring_current(keyring)->bytes, 8),
           "the key is not in the clear");
    tap_is(unlock_as((uint8_t[VOLUME_ID_BYTES]){0}, &slots, "0"), -EKEYREJECTED,
           "slots are bound to their volume");

    for (unsigned i = 1; i < KEYSLOT_COUNT; i++)
        keyslots_clear(&slots, i);
    tap_is(unlock(&slots, "3"), -EKEYREJECTED, "a removed passphrase opens nothing");
    slots.slot[1][0] = 0x7f;
    tap_is(keyslots_usable(&slots), 1, "neither it nor a slot of an unknown kind counts as usable");
    tap_is(add(&slots, "new"), 2, "the unknown slot is left alone");
}

static void test_tampering(void)
{
    struct keyslots slots = {0};
    tap_require(add(&slots, "words") == 0);
    unsigned opened = 0;
    for (size_t i = 0; i < KEYSLOT_BYTES; i++) {
        /* In the third byte of a cost, the lowest bit would ask for a second of work. */
        uint8_t flip = i == 10 || i == 14 ? 0x80 : 1;
        slots.slot[0][i] ^= flip;
        opened += unlock(&slots, "words") >= 0;
        slots.slot[0][i] ^= flip;
    }
    tap_is(opened, 0, "every byte of a slot is authenticated");
}

static void test_forged_costs(void)
{
    static const struct kdf_cost forged[] = {
        {64, 0, 1},      {64, 1, 0},         {64, 1, 255},        {0, 1, 1},
        {4 << 20, 1, 1}, {UINT32_MAX, 1, 1}, {64, UINT32_MAX, 1}, {1 << 20, 1 << 12, 1},
    };
    for (size_t i = 0; i < sizeof forged / sizeof *forged; i++) {
        struct keyslots slots = {0};
        tap_require(add(&slots, "first") == 0 && add(&slots, "second") == 1);
        slots.slot[0][1] = forged[i].lanes;
        put_le32(&slots.slot[0][8], forged[i].passes);
        put_le32(&slots.slot[0][12], forged[i].memory_kib);

        struct keyslot_info info;
        keyslots_describe(&slots, 0, &info);
        tap_ok(info.kind == KEYSLOT_UNREADABLE && unlock(&slots, "second") == 1,
               "a slot of %u KiB, %u passes and %u lanes is skipped", forged[i].memory_kib,
               forged[i].passes, forged[i].lanes);
    }
}

static void test_recovery_key(void)
{
    struct keyslots slots = {0};
    struct passphrase *printed;
    tap_require(add(&slots, "words") == 0 && keyslots_add_recovery(&slots, keyring, &printed) == 1);
    char key[80];
    snprintf(key, sizeof key, "%.*s", (int)printed->length, printed->bytes);
    passphrase_free(printed);
    tap_is(strspn(key, "cbdefghijklnrtuv-"), 71, "a recovery key is letters that no layout moves");
    tap_is(unlock(&slots, key), 1, "it opens its slot");

    for (char *at = key; *at; at++)
        *at = (char)(*at == '-' ? ' ' : toupper(*at));
    tap_is(unlock(&slots, key), 1, "also in capitals and with spaces");
    key[70] = key[70] == 'C' ? 'B' : 'C';
    tap_is(unlock(&slots, key), -EKEYREJECTED, "but not with one letter wrong");
    tap_ok(add(&slots, key) == 2 && unlock(&slots, key) == 2, "a passphrase may look like one");
}

static void test_calibration(void)
{
    struct kdf_cost quick, slow;
    tap_require(kdf_calibrate(1 << 20, 1, &quick) == 0 && kdf_calibrate(1 << 20, 500, &slow) == 0);
    tap_ok(quick.memory_kib == 1024 && quick.passes >= 1 && slow.passes > quick.passes,
           "calibration keeps the memory and buys time with passes");
    tap_is(kdf_calibrate(KDF_MEMORY_MIN - 1, 1, &quick), -ERANGE, "too little memory is refused");
    tap_is(kdf_calibrate(KDF_MEMORY_MAX + 1, 1, &quick), -ERANGE, "so is too much");
    tap_is(kdf_calibrate(0, KDF_TIME_MAX_MS + 1, &quick), -ERANGE, "and too long a time");
}

int main(void)
{
    tap_require(keyring_generate(&keyring) == 0);
    test_adding_and_removing();
    test_tampering();
    test_forged_costs();
    test_recovery_key();
    test_calibration();
    keyring_free(keyring);
    return tap_done();
}
