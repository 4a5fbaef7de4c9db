/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/helper/snapshot_disk.h"

#include "snapshotter/files/helper/parent.h"

#include <errno.h>

#define CHUNK_BYTES ((size_t)16 << 10)
#define CHUNKS 1024
#define AHEAD_MAX (EXCHANGE_BYTES / CHUNK_BYTES)

struct cached_chunk {
    uint64_t number; /* first, as the key in `cached` */
    uint32_t streak; /* how many chunks came with it; 0 while it holds nothing */
};

static int fetch(struct snapshot_disk *disk, uint64_t offset, size_t length, const uint8_t **bytes)
{
    const int error = parent_read(disk->name, offset, length, bytes, &disk->problem);
    if (error)
        disk->failure = error == -ENOENT ? -ESTALE : error;
    return error ? disk->failure : 0;
}

static const uint8_t *cached_bytes(const struct snapshot_disk *disk, uint64_t offset)
{
    const struct cached_chunk *chunk =
        g_hash_table_lookup(disk->cached, &(uint64_t){offset / CHUNK_BYTES});
    return chunk ? disk->bytes + (size_t)(chunk - disk->chunks) * CHUNK_BYTES + offset % CHUNK_BYTES
                 : NULL;
}

/* The oldest makes way. A place by number would not do: ext4's groups are powers of two apart. */
static void keep(struct snapshot_disk *disk, struct cached_chunk new, const uint8_t *bytes,
                 size_t length)
{
    struct cached_chunk *chunk = g_hash_table_lookup(disk->cached, &new);
    if (!chunk) {
        chunk = &disk->chunks[disk->loaded++ % CHUNKS];
        if (chunk->streak)
            g_hash_table_remove(disk->cached, chunk);
        memcpy(disk->bytes + (size_t)(chunk - disk->chunks) * CHUNK_BYTES, bytes, length);
    }
    *chunk = new;
    g_hash_table_add(disk->cached, chunk);
}

/* Each miss that follows on from a cached chunk reads twice as far ahead. */
static int load(struct snapshot_disk *disk, uint64_t number, size_t wanted_bytes)
{
    const struct cached_chunk *before = g_hash_table_lookup(disk->cached, &(uint64_t){number - 1});
    const size_t wanted = (wanted_bytes + CHUNK_BYTES - 1) / CHUNK_BYTES;
    const size_t count = MIN(MAX(before ? 2 * before->streak : 1, wanted), AHEAD_MAX);
    const size_t length = MIN(count * CHUNK_BYTES, disk->full_size - number * CHUNK_BYTES);
    const uint8_t *bytes;
    const int error = fetch(disk, number * CHUNK_BYTES, length, &bytes);
    for (size_t done = 0; !error && done < length; done += CHUNK_BYTES)
        keep(disk, (struct cached_chunk){number++, (uint32_t)count}, bytes + done,
             MIN(CHUNK_BYTES, length - done));
    return error;
}

/* Comparing reads the same places in two snapshots, and most of those have not changed. */
static const uint8_t *borrow(const struct snapshot_disk *disk, uint64_t offset, size_t length)
{
    const uint64_t within = offset - disk->start;
    const uint8_t *bytes = NULL;
    if (disk->earlier && !ranges_meet(disk->changed, within, length))
        bytes = cached_bytes(disk->earlier, offset);
    if (!bytes && disk->later && !ranges_meet(disk->later->changed, within, length))
        bytes = cached_bytes(disk->later, offset);
    return bytes;
}

static int read_disk(struct disk *base, void *buffer, size_t length, uint64_t offset)
{
    struct snapshot_disk *disk = (struct snapshot_disk *)base;
    if (offset > base->size || length > base->size - offset)
        return -EUCLEAN;
    for (offset += disk->start; length > 0;) {
        const size_t within = offset % CHUNK_BYTES, part = MIN(length, CHUNK_BYTES - within);
        const uint8_t *bytes = cached_bytes(disk, offset) ?: borrow(disk, offset, part);
        if (!bytes && load(disk, offset / CHUNK_BYTES, within + length) == 0)
            bytes = cached_bytes(disk, offset);
        /* A lost block nearby must not hide this one. */
        if (!bytes && fetch(disk, offset, part, &bytes) != 0)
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
                                   .cached = g_hash_table_new(g_int64_hash, g_int64_equal),
                                   .chunks = g_new0(struct cached_chunk, CHUNKS),
                                   .bytes = g_malloc(CHUNKS * CHUNK_BYTES)};
}

void snapshot_disk_link(struct snapshot_disk *disk, struct snapshot_disk *earlier,
                        struct range_list changed)
{
    if (earlier->later || earlier->start != disk->start || earlier->disk.size != disk->disk.size ||
        earlier->full_size != disk->full_size)
        return;
    disk->earlier = earlier;
    disk->changed = changed;
    earlier->later = disk;
}

void snapshot_disk_forget(struct snapshot_disk *disk)
{
    g_hash_table_remove_all(disk->cached);
    memset(disk->chunks, 0, CHUNKS * sizeof *disk->chunks);
}

void snapshot_disk_close(struct snapshot_disk *disk)
{
    if (disk->earlier)
        disk->earlier->later = NULL;
    if (disk->later)
        disk->later->earlier = NULL;
    g_hash_table_unref(disk->cached);
    g_free(disk->name);
    g_free(disk->chunks);
    g_free(disk->bytes);
}

bool snapshot_disk_is_gone(const struct snapshot_disk *disk)
{
    return disk->failure == -ESTALE;
}
