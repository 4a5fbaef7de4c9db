/* SPDX-License-Identifier: BSD-3-Clause */
/* Diffie-Hellman on NIST P-256, with a point as its x coordinate alone. All is big-endian. */
#ifndef REDOUBT_CRYPTO_CURVE_H
#define REDOUBT_CRYPTO_CURVE_H

#include <stdint.h>

#define CURVE_BYTES 32
#define CURVE_SEED_BYTES 64

/*
 * Multiplies `point`, or the generator if that is NULL, by the private key that the seed stands
 * for. -EBADMSG if there is no such point. The caller wipes the traces.
 */
int curve_multiply(const uint8_t seed[CURVE_SEED_BYTES], const uint8_t point[CURVE_BYTES],
                   uint8_t product[CURVE_BYTES]);

#endif
