/* SPDX-License-Identifier: BSD-3-Clause */
#include "volume/replica_terms.h"

#include "common/bytes.h"
#include "volume/memo.h"

#include <stdio.h>

enum terms_offset {
    TERMS_SETTLED = 0,
    TERMS_LOCK = 8,
    TERMS_KEEP = 16,
    TERMS_MAX_LAG = 24,
    TERMS_UPDATED_WALL = 32,
    TERMS_UPDATED = 40,
    TERMS_BYTES = 48,
};

void replica_terms_load(struct volume *volume, struct replica_terms *terms)
{
    uint8_t part[TERMS_BYTES];
    memo_read(volume, MEMO_TERMS, part, sizeof part);
    *terms = (struct replica_terms){
        .settled = get_le64(part + TERMS_SETTLED) != 0,
        .lock_ms = min_u64(get_le64(part + TERMS_LOCK), LOCK_MS_MAX),
        .keep_ms = get_le64(part + TERMS_KEEP) & INT64_MAX,
        .max_lag_ms = get_le64(part + TERMS_MAX_LAG) & INT64_MAX,
        .updated_wall_ms = get_le64(part + TERMS_UPDATED_WALL) & INT64_MAX,
        .updated_ms = get_le64(part + TERMS_UPDATED) & INT64_MAX,
    };
}

int replica_terms_store(struct volume *volume, const struct replica_terms *terms,
                        struct problem *problem)
{
    uint8_t part[TERMS_BYTES];
    put_le64(part + TERMS_SETTLED, terms->settled);
    put_le64(part + TERMS_LOCK, terms->lock_ms);
    put_le64(part + TERMS_KEEP, terms->keep_ms);
    put_le64(part + TERMS_MAX_LAG, terms->max_lag_ms);
    put_le64(part + TERMS_UPDATED_WALL, terms->updated_wall_ms);
    put_le64(part + TERMS_UPDATED, terms->updated_ms);
    return memo_write(volume, MEMO_TERMS, part, sizeof part, problem);
}

struct terms_text terms_describe(uint64_t lock_ms, uint64_t keep_ms)
{
    struct terms_text words;
    (void)snprintf(
        words.text, sizeof words.text, "locks %s%s, and %s%s",
        lock_ms ? "each snapshot for " : "nothing", lock_ms ? format_duration(lock_ms).text : "",
        keep_ms ? "keeps " : "prunes nothing", keep_ms ? format_duration(keep_ms).text : "");
    return words;
}
