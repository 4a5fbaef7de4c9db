/* SPDX-License-Identifier: BSD-3-Clause */
/* Published test vectors for every cipher of the table, through the wrapper that seals blocks. */
#include "crypto/hmac.h"
#include "crypto/primitive.h"
#include "tests/lib/tap.h"

#include <stdlib.h>
#include <string.h>

#define BLOCK 16

struct bytes {
    uint8_t at[128];
    size_t length;
};

struct vector {
    const char *cipher;
    const char *source;
    const char *key, *nonce, *associated, *plain, *sealed, *tag;
};

#define GCM_KEY "feffe9928665731c6d6a8f9467308308"
#define GCM_INPUT                                                                                  \
    "cafebabefacedbaddecaf888", "feedfacedeadbeeffeedfacedeadbeefabaddad2",                        \
        "d9313225f88406e5a55909c5aff5269a86a7a9531534f7da2e4c303d8a318a72"                         \
        "1c3c0c95956809532fcf0e2449a6b525b16aedf5aa0de657ba637b39"
#define MACSEC_PAYLOAD                                                                             \
    "08000f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f30313233340001"
#define COUNTING "000102030405060708090a0b0c0d0e0f"
#define UP_AND_DOWN "0123456789abcdeffedcba9876543210"
#define ZEROS_8 "0000000000000000"
#define ZEROS_16 ZEROS_8 ZEROS_8

static const struct vector tagged[] = {
    {"aes-128-ocb", "RFC 7253, appendix A", COUNTING, "bbaa99887766554433221101",
     "0001020304050607", "0001020304050607", "6820b3657b6f615a",
     "5725bda0d3b4eb3a257c9af1f8f03009"},
    {"aes-128-gcm", "the GCM specification, case 4", GCM_KEY, GCM_INPUT,
     "42831ec2217774244b7221b784d0d49ce3aa212f2c02a4e035c17e2329aca12e"
     "21d514b25466931c7d8f6a5aac84aa051ba30b396a0aac973d58e091",
     "5bc94fbc3221a5db94fae95ae7121a47"},
    {"aes-256-gcm", "the GCM specification, case 16", GCM_KEY GCM_KEY, GCM_INPUT,
     "522dc1f099567d07f47f37a32a84427d643a8cdcbfe5c0c97598a2bd2555d1aa"
     "8cb08e48590dbb3da7b08b1056828838c5f61e6393ba7a0abcc9f662",
     "76fc6ece0f4e1768cddf8853bb2d551b"},
    {"aes-256-gcm-siv", "RFC 8452, appendix C.2", "0100000000000000" ZEROS_8 ZEROS_16,
     "030000000000000000000000", "01", "0200000000000000", "1de22967237a8132",
     "91213f267e3b452f02d01ae33e4ec854"},
    {"chacha20-poly1305", "RFC 8439, section 2.8.2",
     "808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9f", "070000004041424344454647",
     "50515253c0c1c2c3c4c5c6c7",
     "4c616469657320616e642047656e746c656d656e206f662074686520636c6173"
     "73206f66202739393a204966204920636f756c64206f6666657220796f75206f"
     "6e6c79206f6e652074697020666f7220746865206675747572652c2073756e73"
     "637265656e20776f756c642062652069742e",
     "d31a8d34648e60db7b86afbc53ef7ec2a4aded51296e08fea9e2b5a736ee62d6"
     "3dbea45e8ca9671282fafb69da92728b1a71de0a9e060b2905d6a5b67ecd3b36"
     "92ddbd7f2d778b8c9803aee328091b58fab324e4fad675945585808b4831d7bc"
     "3ff4def08e4b7a9de576d26586cec64b6116",
     "1ae10b594f09e26a7e902ecbd0600691"},
    {"none", "IEEE 802.1AE, GMAC of 54 bytes",
     "e3c08a8f06c6e3ad95a70557b23f75483ce33021a9c72b7025666204c69c0b72", "12153524c0895e81b2c28465",
     "d609b1f056637a0d46df998d88e5222ab2c2846512153524c0895e81", MACSEC_PAYLOAD, MACSEC_PAYLOAD,
     "2f0bc5af409e06d609ea8b7d0fa5ea50"},
};

/* Counter mode turns zeros into the block cipher's answer for the counter, given as the nonce. */
static const struct vector untagged[] = {
    {"aes-256-xts", "IEEE 1619, vector 10",
     "2718281828459045235360287471352662497757247093699959574966967627"
     "3141592653589793238462643383279502884197169399375105820974944592",
     "ff", "", COUNTING "101112131415161718191a1b1c1d1e1f",
     "1c3b3a102f770386e4836c99e370cf9bea00803f5e482357a4ae12d414a3e63b", ""},
    {"3des", "NIST SP 800-67", "0123456789abcdef23456789abcdef01456789abcdef0123",
     "5468652071756663", "", ZEROS_8, "a826fd8ce53b855f", ""},
    {"des", "FIPS 81", "0123456789abcdef", "4e6f772069732074", "", ZEROS_8, "3fa40e8a984d4815", ""},
    {"des", "NIST SP 800-17, with a weak key", "0101010101010101", "8000000000000000", "", ZEROS_8,
     "95f8a5e5dd31d900", ""},
    {"blowfish", "Eric Young's vectors", "f0e1d2c3b4a5968778695a4b3c2d1e0f", "fedcba9876543210", "",
     ZEROS_8, "93142887ee3be15c", ""},
    {"rc4", "RFC 6229", "0102030405060708090a0b0c0d0e0f10", "", "", ZEROS_16,
     "9ac7cc9a609d1ef7b2932899cde41b97", ""},
};

/* No standard pairs these with OCB, so these are answers of the bare block cipher. */
static const struct vector inside_ocb[] = {
    {"camellia-256-ocb", "RFC 3713", UP_AND_DOWN "00112233445566778899aabbccddeeff", "", "",
     UP_AND_DOWN, "9acc237dff16d76c20ef7c919e3a7509", ""},
    {"serpent-256-ocb", "NESSIE, set 1", "8000000000000000" ZEROS_8 ZEROS_16, "", "", ZEROS_16,
     "a223aa1288463c0e2be38ebd825616c0", ""},
    {"twofish-256-ocb", "the Twofish paper", UP_AND_DOWN "00112233445566778899aabbccddeeff", "", "",
     ZEROS_16, "37527be0052334b89f0cfccae87cfa20", ""},
    {"sm4-ocb", "GB/T 32907", UP_AND_DOWN, "", "", UP_AND_DOWN, "681edf34d206965e86b3e94f536e4246",
     ""},
};

static uint64_t ciphers_tested;

static struct bytes unhex(const char *hex)
{
    struct bytes bytes = {.length = strlen(hex) / 2};
    tap_require(bytes.length <= sizeof bytes.at);
    for (size_t i = 0; i < bytes.length; i++)
        bytes.at[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    return bytes;
}

static bool spells(const uint8_t *got, const char *hex)
{
    struct bytes wanted = unhex(hex);
    return memcmp(got, wanted.at, wanted.length) == 0;
}

static struct primitive keyed(const char *name, struct bytes key)
{
    const struct cipher_spec *spec = cipher_spec_by_id(cipher_by_name(name)->id);
    struct primitive primitive;
    tap_require(key.length == spec->key_bytes);
    tap_require(primitive_open(&primitive, spec) == 0);
    tap_require(primitive_set_key(&primitive, key.at) == 0);
    ciphers_tested |= UINT64_C(1) << spec->cipher.id;
    return primitive;
}

static void test_tagged(const struct vector *vector)
{
    struct primitive primitive = keyed(vector->cipher, unhex(vector->key));
    struct bytes nonce = unhex(vector->nonce), data = unhex(vector->associated);
    struct bytes plain = unhex(vector->plain), sealed, opened;
    struct message sealing = {nonce.at, data.at, data.length, plain.at, sealed.at, plain.length};
    struct message opening = {nonce.at, data.at, data.length, sealed.at, opened.at, plain.length};
    uint8_t tag[PRIMITIVE_TAG_BYTES];

    /* Twice, since a handle must carry nothing over from one message to the next. */
    bool right = true;
    for (int round = 0; round < 2; round++)
        right = right && primitive_seal(&primitive, &sealing, tag) == 0 &&
                spells(sealed.at, vector->sealed) && spells(tag, vector->tag) &&
                primitive_unseal(&primitive, &opening, tag) == 0 &&
                spells(opened.at, vector->plain);
    tap_ok(right, "%s: %s", vector->cipher, vector->source);
    primitive_close(&primitive);
}

static bool crypts(const struct vector *vector, enum direction direction, const char *from,
                   const char *to)
{
    struct primitive primitive = keyed(vector->cipher, unhex(vector->key));
    struct bytes iv = unhex(vector->nonce), in = unhex(from), out;
    struct message message = {.in = in.at, .out = out.at, .length = in.length};
    int error = primitive_crypt(&primitive, direction, iv.at, &message);
    primitive_close(&primitive);
    return !error && spells(out.at, to);
}

static void test_untagged(const struct vector *vector)
{
    tap_ok(crypts(vector, DIRECTION_ENCRYPT, vector->plain, vector->sealed) &&
               crypts(vector, DIRECTION_DECRYPT, vector->sealed, vector->plain),
           "%s: %s", vector->cipher, vector->source);
}

/* What OCB adds to the first block of associated data: the cipher of zeros, doubled twice. */
static void first_ocb_offset(int algorithm, struct bytes key, uint8_t offset[BLOCK])
{
    gcry_cipher_hd_t bare;
    memset(offset, 0, BLOCK);
    tap_require(gcry_cipher_open(&bare, algorithm, GCRY_CIPHER_MODE_ECB, 0) == 0);
    tap_require(gcry_cipher_setkey(bare, key.at, key.length) == 0);
    tap_require(gcry_cipher_encrypt(bare, offset, BLOCK, NULL, 0) == 0);
    gcry_cipher_close(bare);
    for (int doubling = 0; doubling < 2; doubling++) {
        uint8_t reduction = offset[0] & 0x80 ? 0x87 : 0;
        for (size_t i = 0; i < BLOCK; i++)
            offset[i] = offset[i] << 1 ^ (i + 1 < BLOCK ? offset[i + 1] >> 7 : reduction);
    }
}

/* One block A of associated data changes OCB's tag by exactly the cipher of A xor that offset. */
static void test_inside_ocb(const struct vector *vector)
{
    struct primitive primitive = keyed(vector->cipher, unhex(vector->key));
    struct bytes plain = unhex(vector->plain), nonce = {0}, out;
    uint8_t data[BLOCK], without[BLOCK], with[BLOCK];
    first_ocb_offset(primitive.spec->algorithm, unhex(vector->key), data);
    for (size_t i = 0; i < BLOCK; i++)
        data[i] ^= plain.at[i];

    struct message message = {nonce.at, data, 0, plain.at, out.at, BLOCK};
    tap_require(primitive_seal(&primitive, &message, without) == 0);
    message.associated_length = BLOCK;
    tap_require(primitive_seal(&primitive, &message, with) == 0);
    for (size_t i = 0; i < BLOCK; i++)
        with[i] ^= without[i];
    tap_ok(spells(with, vector->sealed), "%s: %s", vector->cipher, vector->source);
    primitive_close(&primitive);
}

/* Seals under nonce `number`, and returns how many bytes of ciphertext and tag it wrote. */
static size_t append_sealed(struct primitive *primitive, unsigned number, const uint8_t *data,
                            size_t data_length, size_t length, uint8_t *out)
{
    static const uint8_t zeros[128];
    uint8_t nonce[PRIMITIVE_NONCE_BYTES] = {[10] = number >> 8, [11] = number & 0xff};
    struct message message = {nonce, data ? data : zeros, data_length, zeros, out, length};
    tap_require(primitive_seal(primitive, &message, out + length) == 0);
    return length + PRIMITIVE_TAG_BYTES;
}

static void test_ocb_of_every_length(const char *name, size_t key_bytes, const char *answer)
{
    static uint8_t all[22400];
    struct bytes key = {.length = key_bytes};
    key.at[key_bytes - 1] = 8 * PRIMITIVE_TAG_BYTES;
    struct primitive primitive = keyed(name, key);

    size_t used = 0;
    for (unsigned i = 0; i < 128; i++) {
        used += append_sealed(&primitive, 3 * i + 1, NULL, i, i, all + used);
        used += append_sealed(&primitive, 3 * i + 2, NULL, 0, i, all + used);
        used += append_sealed(&primitive, 3 * i + 3, NULL, i, 0, all + used);
    }
    uint8_t tag[PRIMITIVE_TAG_BYTES];
    append_sealed(&primitive, 385, all, used, 0, tag);
    tap_ok(spells(tag, answer), "%s: RFC 7253, appendix A, all lengths to 127", name);
    primitive_close(&primitive);
}

static void test_hashes(void)
{
    /* HMAC pads its key with zeros, so a short one may come padded. */
    const uint8_t key[HASH_BYTES] = "Jefe";
    uint8_t out[HASH_BYTES];
    hmac_sha256(key, "what do ya want ", 16, "for nothing?", 12, out);
    tap_ok(spells(out, "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843"),
           "HMAC-SHA-256: RFC 4231, case 2");

    uint8_t whole[HASH_BYTES];
    gcry_md_hash_buffer(GCRY_MD_SHA256, whole, "label\0data", 10);
    hash_labelled("label", "data", 4, out);
    tap_ok(hash_equal(out, whole), "a labelled hash covers the label, its NUL and the data");

    hash_checksum("something before", 16);
    tap_is(hash_checksum("123456789", 9), 0xcbf43926, "CRC-32: the check value");
}

int main(void)
{
    tap_require(crypto_init() == 0);
    for (size_t i = 0; i < sizeof tagged / sizeof *tagged; i++)
        test_tagged(&tagged[i]);
    for (size_t i = 0; i < sizeof untagged / sizeof *untagged; i++)
        test_untagged(&untagged[i]);
    for (size_t i = 0; i < sizeof inside_ocb / sizeof *inside_ocb; i++)
        test_inside_ocb(&inside_ocb[i]);
    test_ocb_of_every_length("aes-128-ocb", 16, "67e944d23256c5e0b6c61fa22fdf1ea2");
    test_ocb_of_every_length("aes-256-ocb", 32, "d90eb8e9c977c88b79dd793d7ffa161c");
    test_hashes();
    tap_is(__builtin_popcountll(ciphers_tested), cipher_count(), "every cipher has an answer");
    return tap_done();
}
