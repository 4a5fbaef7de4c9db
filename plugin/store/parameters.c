/* SPDX-License-Identifier: BSD-3-Clause */
/* The settings that the superblock holds. None of them needs space, so all work on a full volume.
 */
#include "store/parameters.h"

#include "store/api/check.h"
#include "store/transaction.h"

#include <errno.h>
#include <inttypes.h>

int parameters_check_size(uint64_t size, struct problem *problem)
{
    if (size_is_valid(size))
        return 0;
    if (size > VOLUME_SIZE_MAX)
        return problem_set(problem, -EINVAL, "a volume holds at most 256 TiB; give a smaller size");
    return problem_set(problem, -EINVAL,
                       "the size must be a positive multiple of 512 bytes; try %" PRIu64,
                       (size / SECTOR_BYTES + 1) * SECTOR_BYTES);
}

int parameters_check_capacity(struct io *io, uint64_t capacity, struct problem *problem)
{
    uint64_t bytes = 0;
    if (capacity > VOLUME_CAPACITY_MAX)
        return problem_set(problem, -EINVAL, "the capacity is at most 1 PiB; give a smaller one");
    const int error = io->fixed_size ? io->ops->size(io, &bytes) : 0;
    if (error || !io->fixed_size || capacity <= bytes)
        return explain(problem, error);
    return problem_set(problem, -EINVAL,
                       "the device has only %" PRIu64 " bytes; give a smaller capacity, or grow "
                       "the device first",
                       bytes);
}

int parameters_check_encoding(uint8_t cipher, enum compression compression, struct problem *problem)
{
    const struct cipher *found = cipher_by_id(cipher);
    if (!found || !cipher_available(found))
        return problem_set(problem, -ENOTSUP,
                           "that cipher is not available here; see `redoubt ciphers`");
    if (compression != COMPRESSION_NONE && compression != COMPRESSION_LZ4)
        return problem_set(problem, -EINVAL, "unknown compression; use lz4 or none");
    return 0;
}

struct dimensions {
    uint64_t size, capacity;
};

static int check_resize(struct volume *volume, void *argument, struct problem *problem)
{
    struct dimensions *wanted = argument;
    struct geometry geometry = volume->super.geometry;
    if (!wanted->size)
        wanted->size = volume->size;
    if (!wanted->capacity)
        wanted->capacity = geometry.capacity;
    if (wanted->size < volume->size || wanted->capacity < geometry.capacity)
        return problem_set(problem, -EINVAL,
                           "a volume can only grow; give a size of at least %" PRIu64
                           " bytes and a capacity of at least %" PRIu64,
                           volume->size, geometry.capacity);
    int error = parameters_check_size(wanted->size, problem);
    if (!error)
        error = parameters_check_capacity(volume->io, wanted->capacity, problem);
    geometry.capacity = wanted->capacity;
    if (!error && !geometry_is_valid(&geometry))
        error = problem_set(problem, -EINVAL, "this volume's bitmap cannot cover that capacity");
    return error;
}

static int apply_resize(struct volume *volume, void *argument)
{
    const struct dimensions *wanted = argument;
    struct superblock *super = &volume->super;
    if (super->recovery_pages == reserve_recovery_pages(super->size, super->geometry.capacity))
        super->recovery_pages = reserve_recovery_pages(wanted->size, wanted->capacity);
    super->size = wanted->size;
    super->geometry.capacity = wanted->capacity;
    return 0;
}

int volume_resize(struct volume *volume, uint64_t size, uint64_t capacity, struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_ESSENTIAL, true, check_resize,
                                                   apply_resize};
    return transaction_run(volume, &transaction, &(struct dimensions){size, capacity}, problem);
}

struct encoding_choice {
    uint8_t cipher;
    enum compression compression;
    bool reseal;
};

static int apply_encoding(struct volume *volume, void *argument)
{
    const struct encoding_choice *choice = argument;
    volume->super.cipher = choice->cipher;
    volume->super.compression = choice->compression;
    volume->super.resealing = choice->reseal && !volume->super.replica;
    volume->reseal_cursor = 0;
    return 0;
}

int volume_set_encoding(struct volume *volume, uint8_t cipher, enum compression compression,
                        bool reseal, struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_ESSENTIAL, true, NULL, apply_encoding};
    struct encoding_choice choice = {cipher, compression, reseal};
    const int error = parameters_check_encoding(cipher, compression, problem);
    return error ? error : transaction_run(volume, &transaction, &choice, problem);
}

/* Bytes that the store keeps for others without looking at them. */
struct opaque {
    void *field;
    const void *value;
    size_t length;
};

static int apply_opaque(struct volume *volume, void *argument)
{
    const struct opaque *opaque = argument;
    (void)volume;
    memcpy(opaque->field, opaque->value, opaque->length);
    return 0;
}

static int set_opaque(struct volume *volume, struct opaque opaque, struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_ESSENTIAL, true, NULL, apply_opaque};
    return transaction_run(volume, &transaction, &opaque, problem);
}

void volume_get_keyslots(struct volume *volume, struct keyslots *keyslots)
{
    volume_lock(volume);
    *keyslots = volume->super.keyslots;
    volume_unlock(volume);
}

int volume_set_keyslots(struct volume *volume, const struct keyslots *keyslots,
                        struct problem *problem)
{
    return set_opaque(volume, (struct opaque){&volume->super.keyslots, keyslots, sizeof *keyslots},
                      problem);
}

void volume_get_memo(struct volume *volume, uint8_t memo[VOLUME_MEMO_BYTES])
{
    volume_lock(volume);
    memcpy(memo, volume->super.memo, VOLUME_MEMO_BYTES);
    volume_unlock(volume);
}

int volume_set_memo(struct volume *volume, const uint8_t memo[VOLUME_MEMO_BYTES],
                    struct problem *problem)
{
    return set_opaque(volume, (struct opaque){volume->super.memo, memo, VOLUME_MEMO_BYTES},
                      problem);
}

static int apply_scrub_note(struct volume *volume, void *argument)
{
    struct moment now;
    volume_clock(volume, &now);
    volume->super.scrubbed_wall_ms = now.wall_ms;
    volume->super.scrub_damage_count = *(const uint64_t *)argument;
    volume->reporter.damage_count = 0; /* the scrub has seen whatever was met before it */
    return 0;
}

int volume_note_scrub(struct volume *volume, uint64_t damage_count, struct problem *problem)
{
    static const struct transaction transaction = {URGENCY_ESSENTIAL, true, NULL, apply_scrub_note};
    return transaction_run(volume, &transaction, &damage_count, problem);
}
