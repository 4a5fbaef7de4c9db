/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/relay/fuse/export_file.h"

#include "admin/fileserver/relay/fuse/overlay.h"
#include "common/bytes.h"

#include <errno.h>
#include <glib.h>

#define ZERO_STEP_BYTES ((uint64_t)1 << 30)

struct export_file {
    char *export_name;
    struct upstream *upstream;
    const struct export_traits *traits;
    struct overlay *overlay; /* or NULL */
};

static int connect_disk(struct export_file *disk, const struct upstream_options *options,
                        enum disk_use use, struct problem *problem)
{
    int error = upstream_open(options, &disk->upstream, problem);
    if (error)
        return error;
    disk->traits = upstream_traits(disk->upstream);
    if (use == DISK_SNAPSHOT && disk->traits->writable)
        return problem_set(problem, -EINVAL, "the export is writable, and so no snapshot");
    if (use != DISK_AS_IT_IS && !disk->traits->writable)
        disk->overlay = overlay_new(disk->upstream);
    error = upstream_start(disk->upstream);
    return error ? problem_set(problem, error, "cannot start a thread: %s", error_text(error)) : 0;
}

int export_file_open(const struct upstream_options *options, enum disk_use use,
                     struct export_file **disk, struct problem *problem)
{
    struct export_file *made = g_new0(struct export_file, 1);
    struct upstream_options own = *options;
    own.address.name = made->export_name = g_strdup(options->address.name);
    const int error = connect_disk(made, &own, use, problem);
    if (error)
        export_file_close(made);
    else
        *disk = made;
    return error;
}

void export_file_close(struct export_file *disk)
{
    if (!disk)
        return;
    overlay_free(disk->overlay);
    if (disk->upstream)
        upstream_close(disk->upstream);
    g_free(disk->export_name);
    g_free(disk);
}

uint64_t export_file_size(const struct export_file *disk)
{
    return disk->traits->size;
}

/* The server would not refuse all that lies beyond: the lease sector is there. */
static bool is_inside(const struct export_file *disk, uint64_t length, uint64_t offset)
{
    return offset <= disk->traits->size && length <= disk->traits->size - offset;
}

int export_file_read(struct export_file *disk, void *target, uint32_t length, uint64_t offset)
{
    const struct nbd_request read = {
        .kind = REQUEST_READ, .offset = offset, .length = length, .target = target};
    if (!is_inside(disk, length, offset))
        return -EINVAL;
    const int error = upstream_request(disk->upstream, &read);
    if (!error && disk->overlay)
        overlay_apply(disk->overlay, target, length, offset);
    return error;
}

int export_file_write(struct export_file *disk, const void *source, uint32_t length,
                      uint64_t offset)
{
    const struct nbd_request write = {
        .kind = REQUEST_WRITE, .offset = offset, .length = length, .source = source};
    if (!is_inside(disk, length, offset))
        return -EINVAL;
    if (disk->overlay)
        return overlay_write(disk->overlay, source, length, offset);
    return disk->traits->writable ? upstream_request(disk->upstream, &write) : -EROFS;
}

/* A hole in a file must read as zeros, which a trim promises only on a server of ours. */
static struct nbd_request request_for_zeros(const struct export_traits *traits, bool may_trim)
{
    if (may_trim && traits->identity.volume[0])
        return (struct nbd_request){.kind = REQUEST_TRIM};
    return (struct nbd_request){.kind = REQUEST_ZERO,
                                .flags = may_trim ? 0 : LIBNBD_CMD_FLAG_NO_HOLE};
}

int export_file_zero(struct export_file *disk, uint64_t length, uint64_t offset, bool may_trim)
{
    if (!is_inside(disk, length, offset))
        return -EINVAL;
    if (!disk->traits->writable || !disk->traits->can_zero)
        return -EOPNOTSUPP;
    struct nbd_request request = request_for_zeros(disk->traits, may_trim);
    int error = 0;
    for (uint64_t done = 0; done < length && !error; done += request.length) {
        request.offset = offset + done;
        request.length = min_u64(length - done, ZERO_STEP_BYTES);
        error = upstream_request(disk->upstream, &request);
    }
    return error;
}

int export_file_flush(struct export_file *disk)
{
    const struct nbd_request flush = {.kind = REQUEST_FLUSH};
    return disk->traits->writable ? upstream_request(disk->upstream, &flush) : 0;
}
