/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each place of the sample keeps the page with the highest keyed hash. That is a fair sample of the
 * different pages seen, in whatever order they come, and a forger cannot tell which are in it.
 */
#include "store/check/loop_guard.h"

#include "common/bytes.h"
#include "crypto/hash.h"

#define SAMPLED_REPEATS_MAX ((uint64_t)10 * REPEATS_SAMPLE_PAGES)

int repeats_init(struct repeats *repeats)
{
    *repeats = (struct repeats){0};
    return random_bytes(&repeats->key, sizeof repeats->key);
}

bool repeats_are_endless(struct repeats *repeats, uint64_t page)
{
    const uint64_t hash = mix_u64(page + repeats->key);
    uint64_t *kept = &repeats->sample[hash % REPEATS_SAMPLE_PAGES];
    repeats->count += hash == *kept;
    *kept = max_u64(*kept, hash);
    return repeats->count > SAMPLED_REPEATS_MAX;
}
