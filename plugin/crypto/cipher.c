/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/cipher_spec.h"

#include <ctype.h>
#include <errno.h>
#include <gcrypt.h>
#include <pthread.h>
#include <string.h>
#include <strings.h>

#define GCRYPT_VERSION_NEEDED "1.10.0"
#define NAME_BYTES 32

enum feature {
    HW_AES = 1 << 0,
    HW_AESNI = 1 << 1, /* Camellia and SM4 borrow its S-box */
    HW_VECTOR = 1 << 2,
    HW_AVX2 = 1 << 3,
};

/* As libgcrypt names them, so that /etc/gcrypt/hwf.deny is respected. */
static const struct {
    const char *name;
    unsigned features;
} hardware_names[] = {
    {":intel-aesni:", HW_AES | HW_AESNI},
    {":arm-aes:", HW_AES},
    {":ppc-vcrypto:", HW_AES | HW_VECTOR},
    {":s390x-msa:", HW_AES},
    {":intel-ssse3:", HW_VECTOR},
    {":arm-neon:", HW_VECTOR},
    {":s390x-vx:", HW_VECTOR},
    {":intel-avx2:", HW_AVX2},
};

#define AEAD(algorithm, mode) CONSTRUCTION_AEAD, GCRY_CIPHER_##algorithm, GCRY_CIPHER_MODE_##mode
#define WITH_MAC(algorithm, mode)                                                                  \
    CONSTRUCTION_ENCRYPT_THEN_MAC, GCRY_CIPHER_##algorithm, GCRY_CIPHER_MODE_##mode
#define GMAC CONSTRUCTION_AUTHENTICATE_ONLY, GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_GCM

/* In the order of their ids. */
/* clang-format off */
static const struct cipher_spec specs[] = {
    {{CIPHER_AES_256_OCB, "aes-256-ocb", 256, NULL}, AEAD(AES256, OCB), 32, HW_AES},
    {{CIPHER_AES_256_GCM, "aes-256-gcm", 256, NULL}, AEAD(AES256, GCM), 32, HW_AES},
    {{CIPHER_CHACHA20_POLY1305, "chacha20-poly1305", 256, NULL},
     AEAD(CHACHA20, POLY1305), 32, HW_VECTOR},
    {{CIPHER_AES_128_OCB, "aes-128-ocb", 128, NULL}, AEAD(AES128, OCB), 16, HW_AES},
    {{CIPHER_AES_128_GCM, "aes-128-gcm", 128, NULL}, AEAD(AES128, GCM), 16, HW_AES},
    {{CIPHER_AES_256_GCM_SIV, "aes-256-gcm-siv", 256, NULL}, AEAD(AES256, GCM_SIV), 32, HW_AES},
    {{CIPHER_AES_256_XTS, "aes-256-xts", 256, NULL}, WITH_MAC(AES256, XTS), 64, HW_AES},
    {{CIPHER_CAMELLIA_256_OCB, "camellia-256-ocb", 256, NULL},
     AEAD(CAMELLIA256, OCB), 32, HW_AESNI},
    {{CIPHER_SERPENT_256_OCB, "serpent-256-ocb", 256, NULL}, AEAD(SERPENT256, OCB), 32, HW_AVX2},
    {{CIPHER_TWOFISH_256_OCB, "twofish-256-ocb", 256, NULL}, AEAD(TWOFISH, OCB), 32, HW_AVX2},
    {{CIPHER_SM4_OCB, "sm4-ocb", 128, NULL}, AEAD(SM4, OCB), 16, HW_AESNI},
    {{CIPHER_NONE, "none", 0, "data is authenticated but not encrypted"}, GMAC, 32, HW_AES},
    {{CIPHER_3DES, "3des", 112, "3DES is withdrawn and has 64-bit blocks"},
     WITH_MAC(3DES, CTR), 24, 0},
    {{CIPHER_DES, "des", 56, "a 56-bit DES key can be found by brute force"},
     WITH_MAC(DES, CTR), 8, 0},
    {{CIPHER_BLOWFISH, "blowfish", 128, "Blowfish is obsolete and has 64-bit blocks"},
     WITH_MAC(BLOWFISH, CTR), 16, 0},
    {{CIPHER_RC4, "rc4", 128, "the biases of RC4 reveal plaintext"},
     WITH_MAC(ARCFOUR, STREAM), 16, 0},
};
/* clang-format on */

_Static_assert(sizeof specs / sizeof *specs == CIPHER_ID_END - 1, "a spec for every id");

static int start_result;
static unsigned hardware;
static bool gcm_encrypts;

static unsigned detect_hardware(void)
{
    unsigned features = 0;
    char *list = gcry_get_config(0, "hwflist");
    for (size_t i = 0; list && i < sizeof hardware_names / sizeof *hardware_names; i++)
        if (strstr(list, hardware_names[i].name))
            features |= hardware_names[i].features;
    gcry_free(list);
    return features;
}

/* In FIPS mode libgcrypt 1.10.1 decrypts GCM, but will not encrypt under a caller's nonce. */
static bool probe_gcm(void)
{
    uint8_t block[16] = {0};
    gcry_cipher_hd_t handle;
    if (gcry_cipher_open(&handle, GCRY_CIPHER_AES128, GCRY_CIPHER_MODE_GCM, 0) != 0)
        return false;
    bool encrypts = gcry_cipher_setkey(handle, block, sizeof block) == 0 &&
                    gcry_cipher_setiv(handle, block, 12) == 0 &&
                    gcry_cipher_encrypt(handle, block, sizeof block, NULL, 0) == 0;
    gcry_cipher_close(handle);
    return encrypts;
}

static void start_library(void)
{
    bool started_by_another = gcry_control(GCRYCTL_INITIALIZATION_FINISHED_P);
    if (!gcry_check_version(GCRYPT_VERSION_NEEDED)) {
        start_result = -ELIBBAD;
        return;
    }
    if (!started_by_another) {
        /* Its pool is too small for a handle per thread, and is not locked again after a fork. */
        gcry_control(GCRYCTL_DISABLE_SECMEM_WARN);
        gcry_control(GCRYCTL_DISABLE_SECMEM, 0);
        gcry_control(GCRYCTL_INITIALIZATION_FINISHED, 0);
    }
    hardware = detect_hardware();
    gcm_encrypts = probe_gcm();
}

int crypto_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_library);
    return start_result;
}

bool crypto_fips_mode(void)
{
    return gcry_fips_mode_active();
}

size_t cipher_count(void)
{
    return sizeof specs / sizeof *specs;
}

const struct cipher *cipher_at(size_t index)
{
    return index < cipher_count() ? &specs[index].cipher : NULL;
}

const struct cipher_spec *cipher_spec_by_id(unsigned id)
{
    return id >= 1 && id <= cipher_count() ? &specs[id - 1] : NULL;
}

const struct cipher *cipher_by_id(unsigned id)
{
    return id >= 1 ? cipher_at(id - 1) : NULL;
}

const struct cipher *cipher_by_name(const char *name)
{
    for (size_t i = 0; i < cipher_count(); i++)
        if (strcasecmp(name, specs[i].cipher.name) == 0)
            return &specs[i].cipher;
    return NULL;
}

const struct cipher *cipher_default(void)
{
    if (crypto_fips_mode())
        return cipher_by_id(gcm_encrypts ? CIPHER_AES_256_GCM : CIPHER_AES_256_XTS);
    return cipher_by_id(hardware & HW_AES ? CIPHER_AES_256_OCB : CIPHER_CHACHA20_POLY1305);
}

bool cipher_available(const struct cipher *cipher)
{
    const struct cipher_spec *spec = cipher_spec_by_id(cipher->id);
    return gcry_cipher_test_algo(spec->algorithm) == 0 &&
           (spec->mode != GCRY_CIPHER_MODE_GCM || gcm_encrypts);
}

bool cipher_accelerated(const struct cipher *cipher)
{
    return (cipher_spec_by_id(cipher->id)->helped_by & hardware) != 0;
}

bool cipher_fips_approved(const struct cipher *cipher)
{
    return cipher->id == CIPHER_AES_256_GCM || cipher->id == CIPHER_AES_128_GCM ||
           cipher->id == CIPHER_AES_256_XTS;
}

/* Keeps letters and digits only, so that "AES256_GCM" reads as "aes-256-gcm" does. */
static void simplify(const char *name, char out[NAME_BYTES])
{
    size_t length = 0;
    for (; *name && length < NAME_BYTES - 1; name++)
        if (isalnum((unsigned char)*name))
            out[length++] = (char)tolower((unsigned char)*name);
    out[length] = '\0';
}

/* The share of letter pairs that two names have in common, in percent (Dice's coefficient). */
static size_t likeness(const char *typed, const struct cipher *cipher)
{
    char wanted[NAME_BYTES];
    char name[NAME_BYTES];
    simplify(typed, wanted);
    simplify(cipher->name, name);

    size_t pairs = 0;
    size_t shared = 0;
    for (size_t i = 0; wanted[i] && wanted[i + 1]; i++, pairs++)
        shared += memmem(name, strlen(name), wanted + i, 2) != NULL;
    size_t percent = 200 * shared / (pairs + strlen(name) - 1);

    /* "aes" is half of "des", and nobody should be steered to a weak cipher. */
    return cipher->weakness && percent <= 50 ? 0 : percent;
}

const struct cipher *cipher_nearest(const char *name)
{
    const struct cipher *nearest = cipher_default();
    for (size_t i = 0; i < cipher_count(); i++)
        if (likeness(name, cipher_at(i)) > likeness(name, nearest))
            nearest = cipher_at(i);
    return nearest;
}
