/* SPDX-License-Identifier: BSD-3-Clause */
/* Argon2id, which makes each guess at a passphrase cost memory and time. */
#ifndef REDOUBT_CRYPTO_KDF_H
#define REDOUBT_CRYPTO_KDF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KDF_KEY_BYTES 32
#define KDF_SALT_BYTES 32

/* What --kdf-memory (in bytes) and --kdf-time may ask for. */
#define KDF_MEMORY_MIN ((uint64_t)64 << 10)
#define KDF_MEMORY_MAX ((uint64_t)2 << 30)
#define KDF_TIME_MAX_MS 60000

struct kdf_cost {
    uint32_t memory_kib;
    uint32_t passes;
    uint8_t lanes;
};

/*
 * Finds the passes that take about `time_ms` here, and at least one. Either wish may be 0 for its
 * default: 256 MiB, or less on a small machine, and one second. -ERANGE outside the limits above.
 * -ENOMEM if this machine cannot spare cost->memory_kib.
 */
int kdf_calibrate(uint64_t memory_bytes, uint64_t time_ms, struct kdf_cost *cost);

/* Within the format's bounds, which keep a forged slot from taking hours or all memory. */
bool kdf_cost_is_valid(const struct kdf_cost *cost);

/* -ERANGE for an invalid cost; -ENOMEM, rather than the OOM killer, where memory is short. */
int kdf_derive(const struct kdf_cost *cost, const void *secret, size_t length,
               const uint8_t salt[KDF_SALT_BYTES], uint8_t key[KDF_KEY_BYTES]);

#endif
