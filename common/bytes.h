/* SPDX-License-Identifier: BSD-3-Clause */
/* Integers of either byte order at any alignment, and other small helpers for stored bytes. */
#ifndef REDOUBT_COMMON_BYTES_H
#define REDOUBT_COMMON_BYTES_H

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline uint16_t get_le16(const uint8_t *at)
{
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return le16toh(value);
}

static inline uint32_t get_le32(const uint8_t *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return le32toh(value);
}

static inline uint64_t get_le64(const uint8_t *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return le64toh(value);
}

static inline void put_le16(uint8_t *at, uint16_t value)
{
    value = htole16(value);
    memcpy(at, &value, sizeof value);
}

static inline void put_le32(uint8_t *at, uint32_t value)
{
    value = htole32(value);
    memcpy(at, &value, sizeof value);
}

static inline void put_le64(uint8_t *at, uint64_t value)
{
    value = htole64(value);
    memcpy(at, &value, sizeof value);
}

static inline uint16_t get_be16(const uint8_t *at)
{
    return __builtin_bswap16(get_le16(at));
}

static inline uint32_t get_be32(const uint8_t *at)
{
    return __builtin_bswap32(get_le32(at));
}

static inline uint64_t get_be64(const uint8_t *at)
{
    return __builtin_bswap64(get_le64(at));
}

/* For fields of any width up to eight bytes. */
static inline uint64_t get_be(const uint8_t *at, size_t bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value = value << 8 | at[i];
    return value;
}

static inline void put_be(uint8_t *at, size_t bytes, uint64_t value)
{
    for (; bytes; value >>= 8)
        at[--bytes] = (uint8_t)value;
}

static inline bool all_zero(const void *data, size_t length)
{
    const uint8_t *bytes = data;
    return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Scatters a number, and no two to the same value. Not for secrets. */
static inline uint64_t mix_u64(uint64_t value)
{
    value *= 0x9e3779b97f4a7c15;
    value = (value ^ value >> 31) * 0xd6e8feb86659fd93;
    return value ^ value >> 29;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* a - b, or 0 where that would be negative. */
static inline uint64_t excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t divide_up(uint64_t value, uint64_t unit)
{
    return value / unit + (value % unit != 0);
}

#endif
