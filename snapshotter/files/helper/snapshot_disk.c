/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/helper/snapshot_disk.h"

#include "snapshotter/files/helper/parent.h"

#include <errno.h>
#include <glib.h>

#define CHUNK_BYTES ((size_t)16 << 10)
#define CHUNKS 1024
#define AHEAD_MAX (EXCHANGE_BYTES / CHUNK_BYTES)

struct cached_chunk {
    uint64_t end;    /* its number plus one; 0 while it holds nothing */
    uint32_t streak; /* how many chunks came with it */
};

static int fetch(struct snapshot_disk *disk, uint64_t offset, size_t length, const uint8_t **bytes)
{
    const int error = parent_read(disk->name, offset, length, bytes, &disk->problem);
    if (error)
        disk->failure = error == -ENOENT ? -ESTALE : error;
    return error ? disk->failure : 0;
}

/* Each miss that follows on from a cached chunk reads twice as far ahead. */
static int load(struct snapshot_disk *disk, uint64_t number, size_t wanted_bytes)
{
    const struct cached_chunk *before = &disk->chunks[(number + CHUNKS - 1) % CHUNKS];
    const size_t wanted = (wanted_bytes + CHUNK_BYTES - 1) / CHUNK_BYTES;
    const size_t count =
        MIN(MAX(number && before->end == number ? 2 * before->streak : 1, wanted), AHEAD_MAX);
    const size_t length = MIN(count * CHUNK_BYTES, disk->full_size - number * CHUNK_BYTES);
    const uint8_t *bytes;
    const int error = fetch(disk, number * CHUNK_BYTES, length, &bytes);
    for (size_t done = 0; !error && done < length; done += CHUNK_BYTES, number++) {
        disk->chunks[number % CHUNKS] = (struct cached_chunk){number + 1, (uint32_t)count};
        memcpy(disk->bytes + number % CHUNKS * CHUNK_BYTES, bytes + done,
               MIN(CHUNK_BYTES, length - done));
    }
    return error;
}

static int read_disk(struct disk *base, void *buffer, size_t length, uint64_t offset)
{
    struct snapshot_disk *disk = (struct snapshot_disk *)base;
    if (offset > base->size || length > base->size - offset)
        return -EUCLEAN;
    for (offset += disk->start; length > 0;) {
        const uint64_t number = offset / CHUNK_BYTES;
        const size_t within = offset % CHUNK_BYTES, part = MIN(length, CHUNK_BYTES - within);
        const uint8_t *bytes = disk->bytes + number % CHUNKS * CHUNK_BYTES + within;
        /* A lost block nearby must not hide this one. */
        if (disk->chunks[number % CHUNKS].end != number + 1 &&
            load(disk, number, within + length) != 0 && fetch(disk, offset, part, &bytes) != 0)
            return disk->failure;
        buffer = mempcpy(buffer, bytes, part);
        offset += part;
        length -= part;
    }
    return 0;
}

void snapshot_disk_open(struct snapshot_disk *disk, const char *name, uint64_t size)
{
    *disk = (struct snapshot_disk){.disk = {read_disk, size},
                                   .name = g_strdup(name),
                                   .full_size = size,
                                   .chunks = g_new0(struct cached_chunk, CHUNKS),
                                   .bytes = g_malloc(CHUNKS * CHUNK_BYTES)};
}

void snapshot_disk_close(struct snapshot_disk *disk)
{
    g_free(disk->name);
    g_free(disk->chunks);
    g_free(disk->bytes);
}

bool snapshot_disk_is_gone(const struct snapshot_disk *disk)
{
    return disk->failure == -ESTALE;
}
