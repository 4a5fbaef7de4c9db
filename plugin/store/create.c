/* SPDX-License-Identifier: BSD-3-Clause */
/* Making a volume: an empty one in memory, and its first checkpoint. */
#include "store/checkpoint.h"
#include "store/copies.h"
#include "store/parameters.h"
#include "store/transaction.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define MIB ((uint64_t)1 << 20)

uint64_t volume_default_capacity(uint64_t size)
{
    size = min_u64(size, VOLUME_SIZE_MAX);
    return divide_up(max_u64(3 * size, size / 4 * 9 + 96 * MIB), MIB) * MIB;
}

static uint32_t default_journal_pages(uint64_t size)
{
    const uint64_t step = 2 * MIB / PAGE_BYTES;
    return (uint32_t)min_u64(divide_up(size, 128 * MIB) * step, JOURNAL_PAGES_MAX);
}

static int check_zeros(struct io *io, uint64_t offset, uint64_t length)
{
    uint8_t *buffer = aligned_alloc(IO_ALIGNMENT, length);
    int error = buffer ? io_read(io, offset, buffer, length) : -ENOMEM;
    if (!error && !all_zero(buffer, length))
        error = -EEXIST;
    free(buffer);
    return error;
}

/* Such a volume still opens, and a new one could later be mistaken for it. */
static int check_no_far_copy(struct io *io, struct problem *problem)
{
    const uint64_t page = io->fixed_size ? copies_find_far(io) : 0;
    if (!page)
        return 0;
    return problem_set(problem, -EEXIST,
                       "it holds a volume whose start was overwritten, which `redoubt scrub` can "
                       "recover; to give that up, run `dd if=/dev/zero of=DEVICE bs=4096 count=1 "
                       "seek=%" PRIu64 "`",
                       page);
}

/* Partition tables, filesystems, RAID and our own superblocks all lie near an end. */
static int check_unused(struct io *io, uint64_t bytes, struct problem *problem)
{
    const uint64_t whole = bytes - bytes % PAGE_BYTES;
    int error = 0;
    if (!io->fixed_size) {
        error = bytes > 0 ? -EEXIST : 0;
    } else if (whole >= JOURNAL_OFFSET) {
        error = check_zeros(io, 0, JOURNAL_OFFSET);
        if (!error)
            error = check_zeros(io, whole - MIB, MIB);
    }
    if (error != -EEXIST)
        return error ? explain(problem, error) : check_no_far_copy(io, problem);
    return problem_set(problem, error, "it holds data already, which is never overwritten; %s",
                       io->fixed_size
                           ? "choose another device, or zero its first 6 MiB and its last MiB"
                           : "choose another path, or remove the file first");
}

static int plan(const struct volume_spec *spec, uint64_t device_bytes, struct superblock *super)
{
    const uint64_t usual = device_bytes ? min_u64(device_bytes, VOLUME_CAPACITY_MAX)
                                        : volume_default_capacity(spec->size);
    *super = (struct superblock){
        .replica = spec->replica,
        .clean = true,
        .size = spec->size,
        .geometry = {spec->capacity ? spec->capacity : usual,
                     spec->journal_pages ? spec->journal_pages : default_journal_pages(spec->size),
                     spec->group_pages ? spec->group_pages : GROUP_PAGES_MAX},
        .cipher = spec->cipher,
        .compression = spec->compression,
        .next_serial = 1,
        .reaping_slot = SLOT_NONE,
        .keyslots = spec->keyslots,
    };
    super->recovery_held = super->recovery_pages =
        spec->recovery_pages ? (uint32_t)min_u64(spec->recovery_pages, RECOVERY_PAGES_MAX)
                             : reserve_recovery_pages(spec->size, super->geometry.capacity);
    memcpy(super->id, spec->id, VOLUME_ID_BYTES);
    return random_bytes(super->journal_seed, JOURNAL_SEED_BYTES);
}

static int check_geometry(const struct superblock *super, struct problem *problem)
{
    const struct geometry *geometry = &super->geometry;
    const uint64_t groups = divide_up(super->recovery_pages + 512, geometry->group_pages);
    const uint64_t least = group_start(geometry, groups) * PAGE_BYTES;
    if (geometry->capacity < least)
        return problem_set(problem, -EINVAL,
                           "that capacity leaves no room beside the journal and the reserves; give "
                           "at least %" PRIu64 " MiB",
                           divide_up(least, MIB));
    if (!geometry_is_valid(geometry))
        return problem_set(problem, -EINVAL, "the geometry is outside the format's limits");
    return 0;
}

static int format(struct volume *volume)
{
    struct io *io = volume->io;
    struct moment now;
    struct version_id head;
    volume_clock(volume, &now);
    volume->super.clock_ms = 0;
    volume->super.created_wall_ms = now.wall_ms;
    int error = io->ops->allocate(io, 0, group_start(&volume->super.geometry, 0) * PAGE_BYTES);
    if (!error)
        error = reserve_check(volume, URGENCY_WRITE, 0);
    if (!error && !volume->super.replica)
        error = head_start(volume, SLOT_NONE, &(struct record){.kind = VERSION_HEAD}, &head);
    return error ? error : checkpoint_through(volume, open_generation(volume));
}

static int check_spec(struct io *io, const struct volume_spec *spec, const struct keyring *keyring,
                      struct problem *problem)
{
    int error = parameters_check_size(spec->size, problem);
    if (!error)
        error = parameters_check_capacity(io, spec->capacity, problem);
    if (error)
        return error;
    /* A replica only stores ciphertext, so it need not have the cipher. */
    if (spec->replica)
        return spec->cipher > 0 && spec->cipher <= CIPHER_ID_MAX &&
                       spec->compression <= COMPRESSION_LZ4
                   ? 0
                   : problem_set(problem, -EINVAL, "the cipher or compression is not valid");
    if (!keyring || memcmp(spec->id, keyring_volume_id(keyring), VOLUME_ID_BYTES) != 0)
        return explain(problem, -ENOKEY);
    return parameters_check_encoding(spec->cipher, spec->compression, problem);
}

int volume_create(struct io *io, const struct volume_spec *spec, const struct keyring *keyring,
                  struct problem *problem)
{
    struct superblock super;
    uint64_t bytes = 0;
    int error = explain(problem, io->ops->size(io, &bytes));
    if (!error)
        error = check_unused(io, bytes, problem);
    if (!error)
        error = check_spec(io, spec, keyring, problem);
    if (!error)
        error = explain(problem, plan(spec, io->fixed_size ? max_u64(bytes, 1) : 0, &super));
    if (!error)
        error = check_geometry(&super, problem);
    if (error)
        return error;

    struct volume *volume;
    const struct volume_options options = {.keyring = keyring, .cache_bytes = MIB};
    error = volume_new(io, &options, &super, &volume);
    if (error)
        return explain(problem, error);
    volume_lock(volume);
    error = format(volume);
    volume_unlock(volume);
    volume_free(volume);
    if (error == -ENOSPC)
        return problem_set(problem, error,
                           "there is no room for the volume's journal and reserves; free space on "
                           "the host, or give a larger capacity");
    return explain(problem, error);
}
