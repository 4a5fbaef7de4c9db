/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The one interface between the store and whatever holds its bytes. It is narrow so that a test
 * can stand in a disk that drops, tears and reorders. Every call is thread-safe, blocks until it
 * is done and returns 0 or a negative errno.
 */
#ifndef REDOUBT_IO_IO_H
#define REDOUBT_IO_IO_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define IO_ALIGNMENT 4096

/* Offset, length and the buffer's address are all multiples of IO_ALIGNMENT. */
struct io_run {
    uint64_t offset;
    size_t length;
    void *buffer;
};

struct io;

struct io_ops {
    /* All runs or an error. Reading past the end is -EIO. */
    int (*read)(struct io *io, const struct io_run *runs, size_t count);
    int (*write)(struct io *io, const struct io_run *runs, size_t count);
    /*
     * Makes every call that has returned durable. After -ENOSPC or -EDQUOT nothing is lost, and it
     * may be tried again. Once it has failed in any other way, it always fails.
     */
    int (*sync)(struct io *io);
    /* Sets room aside so that writes to the range find space, growing a file if need be. */
    int (*allocate)(struct io *io, uint64_t offset, uint64_t length);
    /* Gives room back. Only a hint: the range's contents are undefined afterwards. */
    int (*punch)(struct io *io, uint64_t offset, uint64_t length);
    int (*size)(struct io *io, uint64_t *bytes);
    /* How much more `allocate` is likely to get. NULL where nothing else competes for it. */
    uint64_t (*room)(struct io *io);
    void (*close)(struct io *io);
};

struct io {
    const struct io_ops *ops;
    bool fixed_size;      /* a device, which `allocate` cannot grow */
    bool copies_on_write; /* every write takes new room from the host, whatever was allocated */
    /* Clients that cache what they use. While there is one, the host need not keep large requests.
     */
    atomic_uint caches_above;
};

static inline void io_note_cache_above(struct io *io, bool present)
{
    io->caches_above += present ? 1U : -1U;
}

static inline bool io_lacks_room(int error)
{
    return error == -ENOSPC || error == -EDQUOT;
}

static inline int io_read(struct io *io, uint64_t offset, void *buffer, size_t length)
{
    const struct io_run run = {offset, length, buffer};
    return io->ops->read(io, &run, 1);
}

static inline int io_write(struct io *io, uint64_t offset, void *buffer, size_t length)
{
    const struct io_run run = {offset, length, buffer};
    return io->ops->write(io, &run, 1);
}

static inline uint64_t io_room(struct io *io)
{
    return io->ops->room ? io->ops->room(io) : UINT64_MAX;
}

#endif
