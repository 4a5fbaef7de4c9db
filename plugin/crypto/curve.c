/* SPDX-License-Identifier: BSD-3-Clause */
#include "crypto/curve.h"

#include <errno.h>
#include <gcrypt.h>
#include <stdbool.h>
#include <string.h>

#define EVEN_Y 0x02 /* starts a compressed point in SEC 1 */

/* As in FIPS 186-5, A.2.1. Only for a number that is flagged as secure is the time constant. */
static gcry_mpi_t private_key(gcry_ctx_t curve, const uint8_t seed[CURVE_SEED_BYTES])
{
    gcry_mpi_t key;
    if (gcry_mpi_scan(&key, GCRYMPI_FMT_USG, seed, CURVE_SEED_BYTES, NULL) != 0)
        return NULL;
    gcry_mpi_t order = gcry_mpi_ec_get_mpi("n", curve, 1);
    gcry_mpi_sub_ui(order, order, 1);
    gcry_mpi_mod(key, key, order);
    gcry_mpi_add_ui(key, key, 1);
    gcry_mpi_set_flag(key, GCRYMPI_FLAG_SECURE);
    gcry_mpi_release(order);
    return key;
}

static gcry_mpi_point_t decode_point(gcry_ctx_t curve, const uint8_t x[CURVE_BYTES])
{
    uint8_t compressed[1 + CURVE_BYTES] = {EVEN_Y};
    memcpy(compressed + 1, x, CURVE_BYTES);
    gcry_mpi_t encoded = gcry_mpi_set_opaque_copy(NULL, compressed, 8 * sizeof compressed);
    gcry_mpi_point_t point = gcry_mpi_point_new(0);
    if (!encoded || gcry_mpi_ec_decode_point(point, encoded, curve) != 0 ||
        !gcry_mpi_ec_curve_point(point, curve)) {
        gcry_mpi_point_release(point);
        point = NULL;
    }
    gcry_mpi_release(encoded);
    return point;
}

static int encode_point(gcry_ctx_t curve, gcry_mpi_point_t point, uint8_t out[CURVE_BYTES])
{
    gcry_mpi_t x = gcry_mpi_new(0);
    size_t length = 0;
    const bool encoded = gcry_mpi_ec_get_affine(x, NULL, point, curve) == 0 &&
                         gcry_mpi_print(GCRYMPI_FMT_USG, out, CURVE_BYTES, &length, x) == 0;
    gcry_mpi_release(x);
    memmove(out + CURVE_BYTES - length, out, length);
    memset(out, 0, CURVE_BYTES - length);
    return encoded ? 0 : -EBADMSG;
}

int curve_multiply(const uint8_t seed[CURVE_SEED_BYTES], const uint8_t point[CURVE_BYTES],
                   uint8_t product[CURVE_BYTES])
{
    gcry_ctx_t curve;
    if (gcry_mpi_ec_new(&curve, NULL, "NIST P-256") != 0)
        return -ENOTSUP;
    gcry_mpi_t key = private_key(curve, seed);
    gcry_mpi_point_t base =
        point ? decode_point(curve, point) : gcry_mpi_ec_get_point("g", curve, 1);
    gcry_mpi_point_t result = gcry_mpi_point_new(0);
    int error = !key ? -ENOMEM : !base ? -EBADMSG : 0;
    if (!error) {
        gcry_mpi_ec_mul(result, key, base, curve);
        error = encode_point(curve, result, product);
    }
    gcry_mpi_point_release(result);
    gcry_mpi_point_release(base);
    gcry_mpi_release(key);
    gcry_ctx_release(curve);
    return error;
}
