/* SPDX-License-Identifier: BSD-3-Clause */
/* Every cipher gives back what was sealed, and nothing once any input has been changed. */
#include "common/bytes.h"
#include "crypto/cipher.h"
#include "crypto/seal.h"
#include "tests/lib/tap.h"

#include <errno.h>
#include <pthread.h>

#define BLOCK_NUMBER 77
#define THREADS 4

struct sample {
    struct seal seal;
    uint64_t block;
    uint8_t sealed[SEAL_MAX_LENGTH];
};

static const uint8_t volume_id[VOLUME_ID_BYTES] = {1};
static const struct key_token token = {.master = {2}};
static uint8_t plain[SEAL_MAX_LENGTH];
static struct keyring *keyring;

static struct sealer *new_sealer(const struct keyring *of)
{
    struct sealer *sealer;
    tap_require(sealer_new(of, &sealer) == 0);
    return sealer;
}

static struct sample make_sample(struct sealer *sealer, unsigned cipher, unsigned length,
                                 uint64_t salt)
{
    struct sample sample = {
        .seal = {.cipher = cipher, .length = length, .salt = salt, .nonce = {3, [11] = 4}},
        .block = BLOCK_NUMBER,
    };
    tap_require(sealer_seal(sealer, &sample.seal, sample.block, plain, sample.sealed) == 0);
    return sample;
}

static bool opens(struct sealer *sealer, const struct sample *sample)
{
    uint8_t opened[SEAL_MAX_LENGTH];
    return sealer_open(sealer, &sample->seal, sample->block, sample->sealed, opened) == 0 &&
           memcmp(opened, plain, sample->seal.length) == 0;
}

static bool is_refused(struct sealer *sealer, const struct sample *sample)
{
    uint8_t opened[SEAL_MAX_LENGTH];
    memset(opened, 0xee, sizeof opened);
    return sealer_open(sealer, &sample->seal, sample->block, sample->sealed, opened) == -EBADMSG &&
           all_zero(opened, sample->seal.length);
}

static void test_round_trip(const struct cipher *cipher, struct sealer *writer,
                            struct sealer *reader)
{
    static const unsigned lengths[] = {SEAL_MIN_LENGTH, 17, 31, 512, 1001, 4095, SEAL_MAX_LENGTH};
    bool right = true;
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        struct sample sample = make_sample(writer, cipher->id, lengths[i], i % 5);
        bool readable = memcmp(sample.sealed, plain, SEAL_MIN_LENGTH) == 0;
        right &= opens(reader, &sample) && opens(writer, &sample) &&
                 readable == (cipher->strength_bits == 0) &&
                 sample.seal.checksum == hash_checksum(sample.sealed, lengths[i]);
    }
    tap_ok(right, "%s: blocks of any length open in another sealer", cipher->name);
}

/* Flips a bit in every `step`th byte of a field, and counts the flips that go unnoticed. */
static unsigned flips_missed(struct sealer *sealer, struct sample *sample, void *field,
                             size_t length, size_t step)
{
    unsigned missed = 0;
    for (size_t i = 0; i < length; i += step) {
        ((uint8_t *)field)[i] ^= 1 << i % 8;
        missed += !is_refused(sealer, sample);
        ((uint8_t *)field)[i] ^= 1 << i % 8;
    }
    return missed;
}

static void test_tampering(const struct cipher *cipher, struct sealer *sealer,
                           struct sealer *of_another_volume)
{
    struct sample sample = make_sample(sealer, cipher->id, SEAL_MAX_LENGTH, 9);
    struct seal *seal = &sample.seal;
    unsigned missed = flips_missed(sealer, &sample, sample.sealed, SEAL_MAX_LENGTH, 13) +
                      flips_missed(sealer, &sample, seal->tag, sizeof seal->tag, 1) +
                      flips_missed(sealer, &sample, seal->nonce, sizeof seal->nonce, 1) +
                      flips_missed(sealer, &sample, &seal->salt, sizeof seal->salt, 1) +
                      flips_missed(sealer, &sample, &seal->encoding, 1, 1) +
                      flips_missed(sealer, &sample, &sample.block, sizeof sample.block, 1);

    struct sample changed = sample;
    changed.seal.length -= SEAL_MIN_LENGTH;
    missed += !is_refused(sealer, &changed);
    changed = sample;
    for (changed.seal.cipher = 1; cipher_by_id(changed.seal.cipher); changed.seal.cipher++)
        missed += changed.seal.cipher != cipher->id && !is_refused(sealer, &changed);
    missed += !is_refused(of_another_volume, &sample);

    tap_is(missed, 0, "%s: a change to data, seal, position or volume is refused", cipher->name);
    tap_ok(opens(sealer, &sample), "%s: refusals leave the sealer working", cipher->name);
}

static void test_fresh_ciphertext(const struct cipher *cipher, struct sealer *sealer)
{
    struct sample first = make_sample(sealer, cipher->id, 64, 1);
    struct sample salted = make_sample(sealer, cipher->id, 64, 2);
    struct sample next = first;
    seal_next_nonce(next.seal.nonce);
    tap_require(sealer_seal(sealer, &next.seal, next.block, plain, next.sealed) == 0);
    tap_ok(memcmp(first.sealed, salted.sealed, 8) != 0 && memcmp(first.sealed, next.sealed, 8) != 0,
           "%s: another salt or nonce gives another ciphertext", cipher->name);
}

static void test_unknown_seals(struct sealer *sealer)
{
    static const struct {
        struct seal seal;
        int error;
        const char *what;
    } cases[] = {
        {{.cipher = 0, .length = 64}, -ENOTSUP, "a hole"},
        {{.cipher = CIPHER_ID_MAX, .length = 64}, -ENOTSUP, "an unknown cipher"},
        {{.cipher = 1, .length = 64, .epoch = 1}, -ENOTSUP, "an unknown epoch"},
        {{.cipher = 1, .length = SEAL_MIN_LENGTH - 1}, -EINVAL, "too short a block"},
        {{.cipher = 1, .length = SEAL_MAX_LENGTH + 1}, -EINVAL, "too long a block"},
    };
    uint8_t out[SEAL_MAX_LENGTH];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        tap_is(sealer_open(sealer, &cases[i].seal, 0, plain, out), cases[i].error, "%s is refused",
               cases[i].what);
}

static void test_nonce_counting(void)
{
    uint8_t nonce[SEAL_NONCE_BYTES] = {[10] = 0xff, [11] = 0xff};
    seal_next_nonce(nonce);
    tap_ok(memcmp(nonce, (uint8_t[SEAL_NONCE_BYTES]){[9] = 1}, sizeof nonce) == 0,
           "counting a nonce up carries");
}

static void test_mac_labels(const struct keyring *of_another_volume)
{
    uint8_t mac[4][HASH_BYTES];
    keyring_mac(keyring, "ab", "c", 1, mac[0]);
    keyring_mac(keyring, "a", "bc", 2, mac[1]);
    keyring_mac(keyring, "ac", "c", 1, mac[2]);
    keyring_mac(of_another_volume, "ab", "c", 1, mac[3]);
    tap_ok(!hash_equal(mac[0], mac[1]) && !hash_equal(mac[0], mac[2]) &&
               !hash_equal(mac[0], mac[3]),
           "a MAC depends on its label and its volume");
}

static void *seal_with_changing_keys(void *failures)
{
    struct sealer *sealer = new_sealer(keyring);
    for (unsigned i = 0; i < 400; i++) {
        struct sample sample = make_sample(sealer, 1 + i % cipher_count(), 512, i % 7);
        *(unsigned *)failures +=
            !opens(sealer, &sample) || sample.seal.checksum != hash_checksum(sample.sealed, 512);
    }
    sealer_free(sealer);
    return NULL;
}

static void test_threads(void)
{
    pthread_t threads[THREADS];
    unsigned failures[THREADS] = {0};
    for (size_t i = 0; i < THREADS; i++)
        tap_require(pthread_create(&threads[i], NULL, seal_with_changing_keys, &failures[i]) == 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    tap_ok(all_zero(failures, sizeof failures), "threads share a keyring");
}

/* Known answers pin the ciphers, and this pins the derivations: stored blocks open for ever. */
static void test_format_is_stable(struct sealer *sealer)
{
    uint8_t tags[16][SEAL_TAG_BYTES];
    for (unsigned i = 0; i < sizeof tags / sizeof *tags; i++) {
        struct sample sample = make_sample(sealer, i + 1, 1001, 0x0102030405060708);
        memcpy(tags[i], sample.seal.tag, SEAL_TAG_BYTES);
    }
    tap_is(hash_checksum(tags, sizeof tags), 3460142584, "the first sixteen ciphers seal as ever");
}

static void test_names(void)
{
    static const char *const typos[][2] = {
        {"AES256_GCM", "aes-256-gcm"},   {"aes-256-obc", "aes-256-ocb"},
        {"chacha", "chacha20-poly1305"}, {"aes-xts-plain64", "aes-256-xts"},
        {"gcm-siv", "aes-256-gcm-siv"},  {"twofish", "twofish-256-ocb"},
        {"camelia", "camellia-256-ocb"}, {"blowfsh", "blowfish"},
    };
    tap_ok(cipher_by_name("AES-256-Ocb") == cipher_by_id(1), "the case of a name does not matter");
    for (size_t i = 0; i < sizeof typos / sizeof *typos; i++)
        tap_ok(cipher_nearest(typos[i][0]) == cipher_by_name(typos[i][1]), "%s suggests %s",
               typos[i][0], typos[i][1]);
    tap_ok(!cipher_nearest("aes")->weakness && !cipher_nearest("rot13")->weakness &&
               !cipher_nearest("")->weakness,
           "a stray name never suggests a weak cipher");
}

int main(void)
{
    for (size_t i = 0; i < sizeof plain; i++)
        plain[i] = (uint8_t)(i * 7 + 1);
    struct keyring *other_keyring;
    tap_require(keyring_import(volume_id, &token, &keyring) == 0);
    tap_require(keyring_import((uint8_t[VOLUME_ID_BYTES]){9}, &token, &other_keyring) == 0);
    struct sealer *sealer = new_sealer(keyring);
    struct sealer *second = new_sealer(keyring);
    struct sealer *other = new_sealer(other_keyring);

    for (size_t i = 0; i < cipher_count(); i++) {
        test_round_trip(cipher_at(i), sealer, second);
        test_tampering(cipher_at(i), sealer, other);
        if (cipher_at(i)->strength_bits > 0)
            test_fresh_ciphertext(cipher_at(i), sealer);
    }
    test_unknown_seals(sealer);
    test_nonce_counting();
    test_mac_labels(other_keyring);
    test_threads();
    test_names();
    test_format_is_stable(sealer);

    sealer_free(other);
    sealer_free(second);
    sealer_free(sealer);
    keyring_free(other_keyring);
    keyring_free(keyring);
    return tap_done();
}
