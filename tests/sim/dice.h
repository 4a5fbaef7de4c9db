/* SPDX-License-Identifier: BSD-3-Clause */
/* A small seeded generator (SplitMix64), so that every run can be replayed. */
#ifndef REDOUBT_TESTS_SIM_DICE_H
#define REDOUBT_TESTS_SIM_DICE_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define DICE_PICK(dice, array) ((array)[dice_below(dice, COUNT_OF(array))])

struct dice {
    uint64_t state;
};

static inline uint64_t dice_roll(struct dice *dice)
{
    uint64_t value = dice->state += 0x9e3779b97f4a7c15U;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

static inline uint64_t dice_below(struct dice *dice, uint64_t limit)
{
    return limit == 0 ? 0 : dice_roll(dice) % limit;
}

/* Both ends included. */
static inline uint64_t dice_between(struct dice *dice, uint64_t low, uint64_t high)
{
    return low + dice_below(dice, high - low + 1);
}

static inline bool dice_one_in(struct dice *dice, uint64_t odds)
{
    return dice_below(dice, odds) == 0;
}

static inline void dice_fill(struct dice *dice, void *buffer, size_t length)
{
    uint8_t *out = buffer;
    uint64_t value;
    for (; length >= sizeof value; length -= sizeof value, out += sizeof value) {
        value = dice_roll(dice);
        memcpy(out, &value, sizeof value);
    }
    value = dice_roll(dice);
    memcpy(out, &value, length);
}

#endif
