/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/kdf.h"

#include "crypto/cipher.h"
#include "crypto/free_memory.h"
#include "crypto/secret.h"

#include <errno.h>
#include <gcrypt.h>
#include <time.h>

#define DEFAULT_MEMORY_KIB (256U << 10)
#define DEFAULT_MEMORY_FLOOR_KIB (16U << 10)
#define DEFAULT_TIME_MS 1000

#define LANES_MAX 8
#define WORK_MAX_KIB ((uint64_t)128 << 20) /* memory times passes: a few minutes */

/* What the process still needs beside Argon2's own memory. */
#define SPARE_BYTES ((uint64_t)2 << 20)

#define NS_PER_MS 1000000

static uint64_t memory_bytes_of(const struct kdf_cost *cost)
{
    return (uint64_t)cost->memory_kib << 10;
}

bool kdf_cost_is_valid(const struct kdf_cost *cost)
{
    return cost->lanes >= 1 && cost->lanes <= LANES_MAX && cost->passes >= 1 &&
           memory_bytes_of(cost) >= KDF_MEMORY_MIN && memory_bytes_of(cost) <= KDF_MEMORY_MAX &&
           (uint64_t)cost->memory_kib * cost->passes <= WORK_MAX_KIB;
}

int kdf_derive(const struct kdf_cost *cost, const void *secret, size_t length,
               const uint8_t salt[KDF_SALT_BYTES], uint8_t key[KDF_KEY_BYTES])
{
    int started = crypto_init();
    if (started != 0)
        return started;
    if (!kdf_cost_is_valid(cost))
        return -ERANGE;
    if (memory_bytes_of(cost) + SPARE_BYTES > free_memory(""))
        return -ENOMEM;

    const unsigned long parameters[] = {KDF_KEY_BYTES, cost->passes, cost->memory_kib, cost->lanes};
    gcry_kdf_hd_t handle;
    gcry_error_t error = gcry_kdf_open(&handle, GCRY_KDF_ARGON2, GCRY_KDF_ARGON2ID, parameters, 4,
                                       secret, length, salt, KDF_SALT_BYTES, NULL, 0, NULL, 0);
    if (!error) {
        error = gcry_kdf_compute(handle, NULL);
        if (!error)
            error = gcry_kdf_final(handle, KDF_KEY_BYTES, key);
        gcry_kdf_close(handle);
    }
    secret_wipe_traces();
    if (!error)
        return 0;
    return gcry_err_code(error) == GPG_ERR_ENOMEM ? -ENOMEM : -ENOTSUP;
}

/* Processor time, so that a busy machine does not end up with a cheaper slot. */
static uint64_t thread_time_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000 * NS_PER_MS + (uint64_t)now.tv_nsec;
}

static int time_derivation(const struct kdf_cost *cost, uint64_t *taken_ns)
{
    static const uint8_t salt[KDF_SALT_BYTES];
    uint8_t key[KDF_KEY_BYTES];
    uint64_t start = thread_time_ns();
    int error = kdf_derive(cost, salt, sizeof salt, salt, key);
    *taken_ns = thread_time_ns() - start + 1;
    return error;
}

/* Doubles the passes until a trial is long enough to extrapolate from. */
static int fit_passes(struct kdf_cost *cost, uint64_t wanted_ns)
{
    uint64_t most = WORK_MAX_KIB / cost->memory_kib;
    uint64_t taken_ns;
    for (cost->passes = 1;; cost->passes *= 2) {
        int error = time_derivation(cost, &taken_ns);
        if (error)
            return error;
        if (taken_ns >= wanted_ns / 4 || (uint64_t)cost->passes * 2 > most)
            break;
    }
    uint64_t passes = (cost->passes * wanted_ns + taken_ns - 1) / taken_ns;
    cost->passes = (uint32_t)(passes < most ? passes : most);
    return 0;
}

/* Leaves most of the memory alone: the volume must also open on a busier day. */
static int fit_default_memory(struct kdf_cost *cost, uint64_t wanted_ns)
{
    uint64_t share = free_memory("") / 4;
    for (cost->memory_kib = DEFAULT_MEMORY_KIB; cost->memory_kib > DEFAULT_MEMORY_FLOOR_KIB;
         cost->memory_kib /= 2) {
        int error = memory_bytes_of(cost) <= share ? fit_passes(cost, wanted_ns) : -ENOMEM;
        if (error != -ENOMEM)
            return error;
    }
    return fit_passes(cost, wanted_ns);
}

int kdf_calibrate(uint64_t memory_bytes, uint64_t time_ms, struct kdf_cost *cost)
{
    *cost = (struct kdf_cost){.passes = 1, .lanes = 1};
    if (time_ms > KDF_TIME_MAX_MS)
        return -ERANGE;
    uint64_t wanted_ns = (time_ms ? time_ms : DEFAULT_TIME_MS) * NS_PER_MS;

    if (memory_bytes == 0)
        return fit_default_memory(cost, wanted_ns);
    if (memory_bytes < KDF_MEMORY_MIN || memory_bytes > KDF_MEMORY_MAX)
        return -ERANGE;
    cost->memory_kib = (uint32_t)(memory_bytes >> 10);
    return fit_passes(cost, wanted_ns);
}
