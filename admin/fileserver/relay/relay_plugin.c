/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The relay as an nbdkit plugin, for the kernel's nbd driver. It adds what that lacks: pre-shared
 * keys, and reconnecting without losing writes. Its parameters are private to `redoubt attach`.
 */
#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL

#include "admin/fileserver/relay/upstream.h"
#include "common/thread_model.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>

static struct upstream_options options = {.connections = 1};
static struct upstream *upstream;

/*
 * nbdkit holds each connection to the size that it began with, and the kernel's cannot be replaced.
 * So a disk that may grow claims a size that none reaches, and the kernel is told the true one.
 */
#define BOUNDLESS_BYTES ((int64_t)1 << 62)
static bool boundless;

static int relay_config(const char *key, const char *value)
{
    if (!strcmp(key, "connections"))
        return nbdkit_parse_unsigned(key, value, &options.connections);
    if (!strcmp(key, "patience-ms"))
        return nbdkit_parse_uint64_t(key, value, &options.patience_ms);
    if (!strcmp(key, "uri")) {
        options.address.uri = value;
    } else if (!strcmp(key, "board")) {
        options.board_file = value;
    } else if (!strcmp(key, "boundless")) {
        boundless = nbdkit_parse_bool(value) == 1;
    } else {
        nbdkit_error("unknown parameter %s", key);
        return -1;
    }
    return 0;
}

static int relay_get_ready(void)
{
    struct problem problem = {"uri= or board= is missing, or connections= is out of range"};
    if (options.address.uri && options.board_file && options.connections &&
        options.connections <= RELAY_CONNECTIONS_MAX && (options.buffers = buffers_new(&problem)) &&
        upstream_open(&options, &upstream, &problem) == 0)
        return 0;
    nbdkit_error("%s", problem.text);
    return -1;
}

static int relay_after_fork(void)
{
    /* nbdkit 1.32 exits with its parent even when nobody asked for that. */
    (void)prctl(PR_SET_PDEATHSIG, 0);
    int error = upstream_start(upstream);
    if (error)
        nbdkit_error("cannot start a thread: %s", error_text(error));
    return error ? -1 : 0;
}

static void relay_cleanup(void)
{
    upstream_close(upstream);
    upstream = NULL;
    buffers_free(options.buffers);
}

/* The handle of every connection is the one upstream. */
static void *relay_open(int readonly)
{
    (void)readonly;
    return upstream;
}

static int64_t relay_get_size(void *handle)
{
    return boundless ? BOUNDLESS_BYTES : (int64_t)upstream_traits(handle)->size;
}

static int relay_can_write(void *handle)
{
    return upstream_traits(handle)->writable;
}

static int relay_can_trim(void *handle)
{
    return upstream_traits(handle)->can_trim;
}

static int relay_can_zero(void *handle)
{
    return upstream_traits(handle)->can_zero;
}

static int relay_can_fua(void *handle)
{
    return upstream_traits(handle)->can_fua ? NBDKIT_FUA_NATIVE : NBDKIT_FUA_EMULATE;
}

static int relay_can_multi_conn(void *handle)
{
    (void)handle;
    return 1;
}

static int forward(void *handle, struct nbd_request request, uint32_t count, uint64_t offset,
                   uint32_t flags)
{
    request.length = count;
    request.offset = offset;
    if (flags & NBDKIT_FLAG_FUA)
        request.flags |= LIBNBD_CMD_FLAG_FUA;
    /* The server would not refuse all that lies beyond: the lease sector is there. */
    const bool inside = offset + count <= upstream_traits(handle)->size;
    const int error = inside ? upstream_request(handle, &request) : -EINVAL;
    if (error)
        nbdkit_set_error(-error);
    return error ? -1 : 0;
}

/* One copy into a buffer saves the two through a socket, and for a write the backlog's too. */
static bool is_worth_a_buffer(uint32_t count)
{
    return count >= RELAY_SHARED_BYTES_MIN && count <= BUFFER_DATA_BYTES;
}

static int relay_pread(void *handle, void *target, uint32_t count, uint64_t offset, uint32_t flags)
{
    struct nbd_request request = {.kind = REQUEST_READ, .target = target};
    if (!is_worth_a_buffer(count) || !upstream_shares_buffers(handle))
        return forward(handle, request, count, offset, flags);
    request.target = buffers_take(options.buffers);
    const int result = forward(handle, request, count, offset, flags);
    if (result == 0)
        memcpy(target, request.target, count);
    buffers_release(options.buffers, request.target);
    return result;
}

static int relay_pwrite(void *handle, const void *source, uint32_t count, uint64_t offset,
                        uint32_t flags)
{
    struct nbd_request request = {.kind = REQUEST_WRITE, .source = source};
    if (!is_worth_a_buffer(count) || !upstream_shares_buffers(handle))
        return forward(handle, request, count, offset, flags);
    request.source = memcpy(buffers_take(options.buffers), source, count);
    const int result = forward(handle, request, count, offset, flags);
    buffers_release(options.buffers, request.source);
    return result;
}

static int relay_flush(void *handle, uint32_t flags)
{
    return forward(handle, (struct nbd_request){.kind = REQUEST_FLUSH}, 0, 0, flags);
}

static int relay_trim(void *handle, uint32_t count, uint64_t offset, uint32_t flags)
{
    return forward(handle, (struct nbd_request){.kind = REQUEST_TRIM}, count, offset, flags);
}

static int relay_zero(void *handle, uint32_t count, uint64_t offset, uint32_t flags)
{
    uint32_t holes = flags & NBDKIT_FLAG_MAY_TRIM ? 0 : LIBNBD_CMD_FLAG_NO_HOLE;
    return forward(handle, (struct nbd_request){.kind = REQUEST_ZERO, .flags = holes}, count,
                   offset, flags);
}

static struct nbdkit_plugin plugin = {
    .name = "redoubt-relay",
    .version = PACKAGE_VERSION,
    .config = relay_config,
    .thread_model = safe_thread_model,
    .get_ready = relay_get_ready,
    .after_fork = relay_after_fork,
    .cleanup = relay_cleanup,
    .open = relay_open,
    .get_size = relay_get_size,
    .can_write = relay_can_write,
    .can_flush = relay_can_write,
    .can_trim = relay_can_trim,
    .can_zero = relay_can_zero,
    .can_fua = relay_can_fua,
    .can_multi_conn = relay_can_multi_conn,
    .pread = relay_pread,
    .pwrite = relay_pwrite,
    .flush = relay_flush,
    .trim = relay_trim,
    .zero = relay_zero,
};

#pragma GCC visibility push(default)
NBDKIT_REGISTER_PLUGIN(plugin)
#pragma GCC visibility pop
