/* SPDX-License-Identifier: BSD-3-Clause */
#include "snapshotter/files/disk_file.h"

#include "common/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

#define READ_AHEAD_BLOCKS 16
#define FETCH_BLOCKS_MAX (READER_BYTES_MAX / BLOCK_BYTES - 1) /* one more if it is unaligned */

struct disk_span {
    uint64_t first, end; /* blocks of the file */
};

struct disk_file {
    const struct reader *reader;
    struct partition part;
    uint64_t memory_bytes;
    int descriptor;
    struct stat identity;
    GHashTable *cached, *written; /* sets of blocks; one in neither is a hole */
    GHashTable *in_use;           /* a span for each thread whose call may still be under way */
    uint8_t buffer[READER_BYTES_MAX];
};

int disk_file_open(const struct reader *reader, struct partition part, uint64_t memory_bytes,
                   struct disk_file **opened, struct problem *problem)
{
    struct disk_file *file = g_new0(struct disk_file, 1);

    file->reader = reader;
    file->part = part;
    file->memory_bytes = memory_bytes;
    file->cached = g_hash_table_new(NULL, NULL);
    file->written = g_hash_table_new(NULL, NULL);
    file->in_use = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    file->descriptor = memfd_create("redoubt-disk", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (file->descriptor < 0 || ftruncate(file->descriptor, (off_t)part.length) != 0 ||
        fcntl(file->descriptor, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK) != 0 ||
        fstat(file->descriptor, &file->identity) != 0) {
        int error = -errno;

        disk_file_close(file);
        return problem_set(problem, error, "cannot make a file in memory: %s", error_text(error));
    }
    *opened = file;
    return 0;
}

void disk_file_close(struct disk_file *file)
{
    if (file->descriptor >= 0)
        close(file->descriptor);
    g_hash_table_destroy(file->cached);
    g_hash_table_destroy(file->written);
    g_hash_table_destroy(file->in_use);
    g_free(file);
}

int disk_file_descriptor(const struct disk_file *file)
{
    return file->descriptor;
}

bool disk_file_is(const struct disk_file *file, const struct stat *status)
{
    return status->st_dev == file->identity.st_dev && status->st_ino == file->identity.st_ino;
}

static void *key(uint64_t number)
{
    return GSIZE_TO_POINTER(number); /* NOLINT(performance-no-int-to-ptr) */
}

static bool is_present(const struct disk_file *file, uint64_t block)
{
    return g_hash_table_contains(file->cached, key(block)) ||
           g_hash_table_contains(file->written, key(block));
}

static gboolean covers(void *thread, void *value, void *block)
{
    const struct disk_span *span = value;

    (void)thread;
    return span->first <= GPOINTER_TO_SIZE(block) && GPOINTER_TO_SIZE(block) < span->end;
}

/* Where pages are larger than blocks, this frees less, and the limit is reached sooner. */
static gboolean drop_if_idle(void *block, void *value, void *context)
{
    struct disk_file *file = context;

    (void)value;
    return !g_hash_table_find(file->in_use, covers, block) &&
           fallocate(file->descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                     (off_t)(GPOINTER_TO_SIZE(block) * BLOCK_BYTES), BLOCK_BYTES) == 0;
}

static int out_of_memory(struct problem *problem)
{
    return problem_set(problem, -ENOMEM,
                       "the journal is too large to replay in this host's memory");
}

/* Asks the kernel, since a checker that was taken over can write where it did not say. */
int disk_file_check_size(const struct disk_file *file, struct problem *problem)
{
    struct stat status;
    bool fits = fstat(file->descriptor, &status) == 0 &&
                (uint64_t)status.st_blocks * 512 <= file->memory_bytes;

    return fits ? 0 : out_of_memory(problem);
}

static int fetch(struct disk_file *file, struct disk_span span, struct problem *problem)
{
    uint64_t offset = span.first * BLOCK_BYTES;
    size_t length = min_u64(span.end * BLOCK_BYTES, file->part.length) - offset;
    size_t skew = file->part.offset % BLOCK_BYTES;
    int error = file->reader->read(file->reader->context, file->buffer,
                                   divide_up(skew + length, BLOCK_BYTES) * BLOCK_BYTES,
                                   file->part.offset + offset - skew, problem);

    if (error)
        return error;
    if (pwrite(file->descriptor, file->buffer + skew, length, (off_t)offset) != (ssize_t)length)
        return out_of_memory(problem);
    for (uint64_t block = span.first; block < span.end; block++)
        g_hash_table_add(file->cached, key(block));
    return disk_file_check_size(file, problem);
}

/* The hole that starts at `block`, as far as it is worth filling for a call that ends at `end`. */
static struct disk_span hole_at(const struct disk_file *file, uint64_t block, uint64_t end)
{
    struct disk_span hole = {block, block + 1};

    end = min_u64(max_u64(end, block + READ_AHEAD_BLOCKS), block + FETCH_BLOCKS_MAX);
    end = min_u64(end, divide_up(file->part.length, BLOCK_BYTES));
    while (hole.end < end && !is_present(file, hole.end))
        hole.end++;
    return hole;
}

int disk_file_prepare(struct disk_file *file, struct disk_access access, struct problem *problem)
{
    uint64_t length = min_u64(access.length, excess(file->part.length, access.offset));

    if (length == 0)
        return 0;

    struct disk_span span = {access.offset / BLOCK_BYTES,
                             divide_up(access.offset + length, BLOCK_BYTES)};

    g_hash_table_insert(file->in_use, key(access.thread), g_memdup2(&span, sizeof(span)));
    if (g_hash_table_size(file->cached) > DISK_FILE_CACHE_BYTES / BLOCK_BYTES)
        g_hash_table_foreach_remove(file->cached, drop_if_idle, file);
    /* Also before a write, which may cover part of a block, or fail. */
    for (uint64_t block = span.first; block < span.end; block++) {
        int error =
            is_present(file, block) ? 0 : fetch(file, hole_at(file, block, span.end), problem);

        if (error)
            return error;
        if (access.writes && g_hash_table_remove(file->cached, key(block)))
            g_hash_table_add(file->written, key(block));
    }
    return 0;
}

void disk_file_release(struct disk_file *file, pid_t thread)
{
    g_hash_table_remove(file->in_use, key(thread));
}
