/* SPDX-License-Identifier: BSD-3-Clause */
#include "store/range_lock.h"

static bool is_blocked(const struct volume *volume, const struct range_lock *range_lock)
{
    for (const struct range_lock *other = TAILQ_FIRST(&volume->range_locks);
         other && other != range_lock; other = TAILQ_NEXT(other, link))
        if (other->head.serial == range_lock->head.serial &&
            other->block < range_lock->block + range_lock->count &&
            range_lock->block < other->block + other->count)
            return true;
    return false;
}

void range_lock_take(struct volume *volume, struct range_lock *range_lock)
{
    assert(volume_is_locked(volume));
    range_lock->cipher = volume->super.cipher;
    range_lock->compress = volume->super.compression == COMPRESSION_LZ4;
    TAILQ_INSERT_TAIL(&volume->range_locks, range_lock, link);
    while (is_blocked(volume, range_lock))
        pthread_cond_wait(&volume->range_unlocked, &volume->mutex);
}

bool range_lock_try(struct volume *volume, struct range_lock *range_lock)
{
    assert(volume_is_locked(volume));
    if (is_blocked(volume, range_lock))
        return false;
    range_lock_take(volume, range_lock);
    return true;
}

void range_lock_release(struct volume *volume, struct range_lock *range_lock)
{
    assert(volume_is_locked(volume));
    /* Resealing must come back for blocks that were on their way when the cipher changed. */
    if (range_lock->cipher != volume->super.cipher)
        volume->reseal_cursor = min_u64(volume->reseal_cursor, range_lock->block);
    TAILQ_REMOVE(&volume->range_locks, range_lock, link);
    pthread_cond_broadcast(&volume->range_unlocked);
}
