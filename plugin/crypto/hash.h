/* SPDX-License-Identifier: BSD-3-Clause */
/* Unkeyed primitives: hashes, checksums and random bytes. All are thread-safe. */
#ifndef REDOUBT_CRYPTO_HASH_H
#define REDOUBT_CRYPTO_HASH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HASH_BYTES 32

/* SHA-256 of the label, its terminating NUL and the data. */
void hash_labelled(const char *label, const void *data, size_t length, uint8_t out[HASH_BYTES]);

/* Compares in constant time. */
bool hash_equal(const uint8_t a[HASH_BYTES], const uint8_t b[HASH_BYTES]);

/* CRC-32 as zlib computes it. */
uint32_t hash_checksum(const void *data, size_t length);

/* From the kernel's generator; 0 or -errno. */
int random_bytes(void *out, size_t length);

#endif
