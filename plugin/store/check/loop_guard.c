/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Each place of the sample keeps the page with the highest keyed hash. That is a fair sample of the
 * different pages seen, in whatever order they come, and a forger cannot tell which are in it.
 */
#include "store/check/loop_guard.h"

#include "common/bytes.h"
#include "crypto/hash.h"

#define SAMPLED_REPEATS_MAX ((uint64_t)10 * LOOP_GUARD_SAMPLE_PAGES)

int loop_guard_init(struct loop_guard *loop_guard)
{
    *loop_guard = (struct loop_guard){0};
    return random_bytes(&loop_guard->key, sizeof loop_guard->key);
}

bool loop_guard_trips(struct loop_guard *loop_guard, uint64_t page)
{
    const uint64_t hash = mix_u64(page + loop_guard->key);
    uint64_t *kept = &loop_guard->sample[hash % LOOP_GUARD_SAMPLE_PAGES];
    loop_guard->count += hash == *kept;
    *kept = max_u64(*kept, hash);
    return loop_guard->count > SAMPLED_REPEATS_MAX;
}
