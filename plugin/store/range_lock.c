/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/range_lock.h"

static bool is_blocked(const struct volume *volume, const struct claim *claim)
{
    for (const struct claim *other = TAILQ_FIRST(&volume->claims); other && other != claim;
         other = TAILQ_NEXT(other, link))
        if (other->head.serial == claim->head.serial &&
            other->block < claim->block + claim->count &&
            claim->block < other->block + other->count)
            return true;
    return false;
}

void claim_begin(struct volume *volume, struct claim *claim)
{
    claim->cipher = volume->super.cipher;
    claim->compress = volume->super.compression == COMPRESSION_LZ4;
    TAILQ_INSERT_TAIL(&volume->claims, claim, link);
    while (is_blocked(volume, claim))
        pthread_cond_wait(&volume->unclaimed, &volume->mutex);
}

bool claim_try(struct volume *volume, struct claim *claim)
{
    if (is_blocked(volume, claim))
        return false;
    claim_begin(volume, claim);
    return true;
}

void claim_end(struct volume *volume, struct claim *claim)
{
    /* Resealing must come back for blocks that were on their way when the cipher changed. */
    if (claim->cipher != volume->super.cipher)
        volume->reseal_cursor = min_u64(volume->reseal_cursor, claim->block);
    TAILQ_REMOVE(&volume->claims, claim, link);
    pthread_cond_broadcast(&volume->unclaimed);
}
