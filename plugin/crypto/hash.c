/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/hash.h"

#include "crypto/hmac.h"
#include "crypto/secret.h"

#include <endian.h>
#include <errno.h>
#include <gcrypt.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define SHA256_BLOCK_BYTES 64
#define HMAC_INNER_PAD 0x36
#define HMAC_OUTER_PAD 0x5c

static gcry_buffer_t part(const void *data, size_t length)
{
    return (gcry_buffer_t){.data = (void *)data, .len = length};
}

static void sha256(const gcry_buffer_t *parts, int count, uint8_t out[HASH_BYTES])
{
    /* Only a library that has failed its self-test refuses, and no digest may be made up. */
    if (gcry_md_hash_buffers(GCRY_MD_SHA256, 0, out, parts, count) != 0)
        abort();
}

void hash_labelled(const char *label, const void *data, size_t length, uint8_t out[HASH_BYTES])
{
    const gcry_buffer_t parts[] = {part(label, strlen(label) + 1), part(data, length)};
    sha256(parts, 2, out);
}

bool hash_equal(const uint8_t a[HASH_BYTES], const uint8_t b[HASH_BYTES])
{
    return secret_equal(a, b, HASH_BYTES);
}

static void pad_key(const uint8_t *restrict key, uint8_t pad, uint8_t *restrict out)
{
    memset(out, pad, SHA256_BLOCK_BYTES);
    for (size_t i = 0; i < HASH_BYTES; i++)
        out[i] ^= key[i];
}

/* RFC 2104 over the library's SHA-256: its own HMAC opens a handle, under a global lock. */
void hmac_sha256(const uint8_t key[HASH_BYTES], const void *head, size_t head_length,
                 const void *body, size_t body_length, uint8_t out[HASH_BYTES])
{
    uint8_t padded[SHA256_BLOCK_BYTES] = {0};
    uint8_t inner[HASH_BYTES] = {0};
    const gcry_buffer_t inner_parts[] = {part(padded, sizeof padded), part(head, head_length),
                                         part(body, body_length)};
    const gcry_buffer_t outer_parts[] = {part(padded, sizeof padded), part(inner, sizeof inner)};

    pad_key(key, HMAC_INNER_PAD, padded);
    sha256(inner_parts, 3, inner);
    pad_key(key, HMAC_OUTER_PAD, padded);
    sha256(outer_parts, 2, out);
    explicit_bzero(padded, sizeof padded);
    explicit_bzero(inner, sizeof inner);
}

void hmac_derive(const uint8_t key[HASH_BYTES], const char *label, const void *context,
                 size_t context_length, uint8_t out[HASH_BYTES])
{
    hmac_sha256(key, label, strlen(label) + 1, context, context_length, out);
}

/* libgcrypt has no CRC without a handle, so each thread keeps one. It sees only ciphertext. */
static pthread_key_t crc_key;
static bool have_crc_key;

static void close_crc(void *handle)
{
    gcry_md_close(handle);
}

__attribute__((constructor)) static void create_crc_key(void)
{
    have_crc_key = pthread_key_create(&crc_key, close_crc) == 0;
}

/* A thread that outlives the plugin must not call close_crc. */
__attribute__((destructor)) static void delete_crc_key(void)
{
    if (!have_crc_key)
        return;
    close_crc(pthread_getspecific(crc_key));
    pthread_key_delete(crc_key);
}

static gcry_md_hd_t thread_crc(void)
{
    if (!have_crc_key)
        return NULL;
    gcry_md_hd_t handle = pthread_getspecific(crc_key);
    if (handle)
        return handle;
    /* Without a handle the library opens one for the call, and aborts if memory is short. */
    gcry_error_t error;
    while (gcry_err_code(error = gcry_md_open(&handle, GCRY_MD_CRC32, 0)) == GPG_ERR_ENOMEM)
        usleep(10000);
    if (error)
        return NULL;
    if (pthread_setspecific(crc_key, handle) != 0) {
        gcry_md_close(handle);
        return NULL;
    }
    return handle;
}

uint32_t hash_checksum(const void *data, size_t length)
{
    uint32_t big_endian;
    gcry_md_hd_t handle = thread_crc();
    if (handle) {
        gcry_md_reset(handle);
        gcry_md_write(handle, data, length);
        memcpy(&big_endian, gcry_md_read(handle, GCRY_MD_CRC32), sizeof big_endian);
    } else {
        gcry_md_hash_buffer(GCRY_MD_CRC32, &big_endian, data, length);
    }
    return be32toh(big_endian);
}

int random_bytes(void *out, size_t length)
{
    uint8_t *next = out;
    while (length > 0) {
        ssize_t got = getrandom(next, length, 0);
        if (got < 0 && errno == EINTR)
            continue;
        if (got < 0)
            return -errno;
        next += got;
        length -= (size_t)got;
    }
    return 0;
}
