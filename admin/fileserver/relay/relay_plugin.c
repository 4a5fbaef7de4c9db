/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The relay is an nbdkit plugin that runs on the file server, between the kernel or tgt and the
 * storage host. It adds what they lack: pre-shared keys, and reconnecting without losing writes.
 * `redoubt attach` and `redoubt iscsi` start it; its parameters are private to them.
 */
#define THREAD_MODEL NBDKIT_THREAD_MODEL_PARALLEL

#include "admin/fileserver/relay/upstream.h"
#include "common/thread_model.h"

#include <errno.h>
#include <string.h>
#include <sys/prctl.h>

static struct upstream_options options = {.connections = 1};
static struct upstream *upstream;
static int outlives_parent;

static int relay_config(const char *key, const char *value)
{
    if (!strcmp(key, "connections"))
        return nbdkit_parse_unsigned(key, value, &options.connections);
    if (!strcmp(key, "patience-ms"))
        return nbdkit_parse_uint64_t(key, value, &options.patience_ms);
    if (!strcmp(key, "outlive-parent"))
        return (outlives_parent = nbdkit_parse_bool(value)) < 0 ? -1 : 0;
    if (!strcmp(key, "uri")) {
        options.address.uri = value;
    } else if (!strcmp(key, "export")) {
        options.address.name = value;
    } else if (!strcmp(key, "board")) {
        options.board_file = value;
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
        options.connections <= RELAY_CONNECTIONS_MAX &&
        upstream_open(&options, &upstream, &problem) == 0)
        return 0;
    nbdkit_error("%s", problem.text);
    return -1;
}

static int relay_after_fork(void)
{
    /* nbdkit 1.32 exits with its parent even when nobody asked for that. */
    if (outlives_parent)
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
}

/* The handle of every connection is the one upstream. */
static void *relay_open(int readonly)
{
    (void)readonly;
    return upstream;
}

static int64_t relay_get_size(void *handle)
{
    return (int64_t)upstream_traits(handle)->size;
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

static int relay_can_extents(void *handle)
{
    return upstream_traits(handle)->can_extents;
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
    int error = upstream_request(handle, &request);
    if (error)
        nbdkit_set_error(-error);
    return error ? -1 : 0;
}

static int relay_pread(void *handle, void *buffer, uint32_t count, uint64_t offset, uint32_t flags)
{
    return forward(handle, (struct nbd_request){.kind = REQUEST_READ, .target = buffer}, count,
                   offset, flags);
}

static int relay_pwrite(void *handle, const void *buffer, uint32_t count, uint64_t offset,
                        uint32_t flags)
{
    return forward(handle, (struct nbd_request){.kind = REQUEST_WRITE, .source = buffer}, count,
                   offset, flags);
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

struct extent_answer {
    struct nbdkit_extents *extents;
    bool given; /* a request that is sent again after an outage may be answered twice */
};

static int add_extents(void *argument, const char *context, uint64_t offset,
                       uint32_t *entries, // NOLINT(readability-non-const-parameter): libnbd's
                       size_t count, int *error)
{
    struct extent_answer *answer = argument;
    if (strcmp(context, LIBNBD_CONTEXT_BASE_ALLOCATION) != 0 || answer->given)
        return 0;
    answer->given = true;
    for (size_t i = 0; i + 1 < count; offset += entries[i], i += 2) {
        uint32_t type = entries[i + 1] & (NBDKIT_EXTENT_HOLE | NBDKIT_EXTENT_ZERO);
        if (nbdkit_add_extent(answer->extents, offset, entries[i], type)) {
            *error = errno;
            return -1;
        }
    }
    return 0;
}

static int relay_extents(void *handle, uint32_t count, uint64_t offset, uint32_t flags,
                         struct nbdkit_extents *extents)
{
    struct extent_answer answer = {.extents = extents};
    const struct nbd_request request = {
        .kind = REQUEST_EXTENTS,
        .flags = flags & NBDKIT_FLAG_REQ_ONE ? LIBNBD_CMD_FLAG_REQ_ONE : 0,
        .extents = {.callback = add_extents, .user_data = &answer},
    };
    return forward(handle, request, count, offset, 0);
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
    .can_extents = relay_can_extents,
    .can_multi_conn = relay_can_multi_conn,
    .pread = relay_pread,
    .pwrite = relay_pwrite,
    .flush = relay_flush,
    .trim = relay_trim,
    .zero = relay_zero,
    .extents = relay_extents,
};

#pragma GCC visibility push(default)
NBDKIT_REGISTER_PLUGIN(plugin)
#pragma GCC visibility pop
