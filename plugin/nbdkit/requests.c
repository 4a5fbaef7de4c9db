/* SPDX-License-Identifier: BSD-3-Clause */
#include "nbdkit/requests.h"

#include "nbdkit/client_acts.h"
#include "nbdkit/exports.h"
#include "store/api/blocks.h"

#include <errno.h>

/* nbdkit 1.32 can abort on an extent of nearly 4 GiB. */
#define EXTENTS_SPAN_MAX ((uint64_t)2 << 30)
#define EXTENTS_STEPS_MAX 65536

/* Never ENOTSUP, which would start nbdkit's faulty emulation of zeroing. */
static int nbd_error(int error)
{
    switch (error) {
    case -ENOSPC:
    case -EDQUOT:
    case -EFBIG:
        return ENOSPC;
    case -EROFS:
    case -EPERM:
        return EPERM;
    case -EINVAL:
    case -ENOMEM:
    case -ESHUTDOWN:
        return -error;
    default:
        return EIO;
    }
}

static const char *explain(int error)
{
    switch (error) {
    case -ENOSPC:
        return "the volume or the filesystem under it is full; see `redoubt status`";
    case -ESTALE:
        return "what it connected to has been rolled back or deleted; it must connect again";
    case -ECONNABORTED:
        return "its unflushed writes may have been lost; it must connect again";
    case -ENOLCK:
        return "it does not hold the lease, since another connection has claimed it or written";
    case -ENOKEY:
        return "the key is not loaded; run `redoubt key load`";
    case -EROFS:
    case -EPERM:
        return "the volume refuses writes; `redoubt status` says why";
    default:
        return error_text(error);
    }
}

/*
 * An attachment has a copy of what it has not flushed. Where that could be lost or the cause may
 * pass, it is told to connect again, and so waits or finds out why it cannot go on.
 */
static bool calls_for_reconnecting(int error)
{
    return error == -ENOLCK || error == -ESTALE || error == -ECONNABORTED || error == -ENOKEY ||
           error == -EROFS;
}

static int fail_request(struct nbd_connection *handle, int error)
{
    if (atomic_exchange(&handle->logged_error, error) != error && error != -ESHUTDOWN)
        nbdkit_error("%s: failing requests of %s: %s", handle->client.export_name,
                     handle->client.peer, explain(error));
    nbdkit_set_error(handle->lease.by_lease && calls_for_reconnecting(error) ? ESHUTDOWN
                                                                             : nbd_error(error));
    return -1;
}

static int leave_volume(struct nbd_connection *handle, int error)
{
    open_volume_leave(handle->opened);
    return error ? fail_request(handle, error) : 0;
}

/* NULL if the request has been failed already. */
static struct volume *enter_volume(struct nbd_connection *handle)
{
    struct volume *volume = open_volume_enter(handle->opened);
    if (!volume)
        fail_request(handle, -ESHUTDOWN);
    else if (!open_volume_has_key(handle->opened))
        leave_volume(handle, -ENOKEY);
    else if (handle->client.cut_off)
        leave_volume(handle, -ECONNABORTED);
    else
        return volume;
    return NULL;
}

/* The same, for a request that concerns the contents. */
static struct volume *begin(struct nbd_connection *handle, bool writes)
{
    struct volume *volume = enter_volume(handle);
    if (!volume)
        return NULL;
    const int error =
        writes && handle->kind == VERSION_HEAD && open_volume_refuses_writes(handle->opened)
            ? -EPERM
            : leases_enter(&handle->lease, volume, writes);
    if (!error)
        return volume;
    leave_volume(handle, error);
    return NULL;
}

static int end(struct nbd_connection *handle, int error)
{
    leases_leave(&handle->lease);
    return leave_volume(handle, error);
}

static int end_write(struct nbd_connection *handle, struct volume *volume, int error,
                     uint32_t flags)
{
    return end(handle, !error && flags & NBDKIT_FLAG_FUA ? volume_flush(volume) : error);
}

static bool is_for_lease(const struct nbd_connection *handle, uint32_t count, uint64_t offset)
{
    return handle->lease.by_lease && count == LEASE_SECTOR_BYTES && offset + count == handle->size;
}

static int read_lease(struct nbd_connection *handle, void *sector)
{
    struct volume *volume = enter_volume(handle);
    return volume ? leave_volume(handle, leases_report(&handle->lease, volume, sector)) : -1;
}

static int read_contents(struct nbd_connection *handle, void *buffer, uint32_t count,
                         uint64_t offset)
{
    struct volume *volume = begin(handle, false);
    if (!volume)
        return -1;
    return end(handle, volume_read(volume, handle->client.version, buffer, count, offset));
}

static int write_contents(struct nbd_connection *handle, const void *buffer, uint32_t count,
                          uint64_t offset, uint32_t flags)
{
    struct volume *volume = begin(handle, true);
    if (!volume)
        return -1;
    int error = volume_write(volume, handle->client.version, buffer, count, offset);
    return end_write(handle, volume, error, flags);
}

/* Declining is no fault, and is not logged: the client goes on through its socket. */
static int map_memory(struct nbd_connection *handle, uint32_t segment)
{
    struct client_memory *memory = client_memory_map(segment), *none = NULL;
    if (memory && atomic_compare_exchange_strong(&handle->shared, &none, memory))
        return 0;
    client_memory_unmap(memory);
    nbdkit_set_error(EPERM);
    return -1;
}

static int transfer_in_memory(struct nbd_connection *handle, const struct lease_message *message,
                              uint32_t flags)
{
    void *data = client_memory_at(handle->shared, message->position, message->length);
    if (!data)
        return fail_request(handle, -EINVAL);
    return message->verb == LEASE_READ
               ? read_contents(handle, data, message->length, message->offset)
               : write_contents(handle, data, message->length, message->offset, flags);
}

static int write_restore_note(struct nbd_connection *handle, const void *sector)
{
    struct volume *volume = enter_volume(handle);
    return volume ? leave_volume(handle, record_restore(handle, volume, sector)) : -1;
}

static int write_lease(struct nbd_connection *handle, const void *sector, uint32_t flags)
{
    struct lease_message message;
    if (is_restore_note(sector))
        return write_restore_note(handle, sector);
    if (!lease_message_decode(sector, &message))
        return fail_request(handle, -EINVAL);
    if (message.verb == LEASE_MAP)
        return map_memory(handle, message.segment);
    if (message.verb == LEASE_READ || message.verb == LEASE_WRITE)
        return transfer_in_memory(handle, &message, flags);
    struct volume *volume = enter_volume(handle);
    if (!volume)
        return -1;
    /* Here EIO says that the volume has just turned read-only. */
    const int error = leases_obey(&handle->lease, volume, &message);
    return leave_volume(handle, error == -EIO ? -EROFS : error);
}

int request_read(void *connection, void *buffer, uint32_t count, uint64_t offset, uint32_t flags)
{
    (void)flags;
    return is_for_lease(connection, count, offset)
               ? read_lease(connection, buffer)
               : read_contents(connection, buffer, count, offset);
}

int request_write(void *connection, const void *buffer, uint32_t count, uint64_t offset,
                  uint32_t flags)
{
    return is_for_lease(connection, count, offset)
               ? write_lease(connection, buffer, flags)
               : write_contents(connection, buffer, count, offset, flags);
}

int request_zero(void *connection, uint32_t count, uint64_t offset, uint32_t flags)
{
    struct nbd_connection *handle = connection;
    struct volume *volume = begin(handle, true);
    if (!volume)
        return -1;
    int error = volume_zero(volume, handle->client.version, count, offset);
    return end_write(handle, volume, error, flags);
}

/* A flush covers the whole volume, but must not tell a client whose head is gone that all is well.
 */
static int check_still_there(const struct nbd_connection *handle, struct volume *volume)
{
    struct version_info info;
    int error = version_describe(volume, handle->client.version, &info);
    return error == -ENOENT || (!error && info.kind != handle->kind) ? -ESTALE : error;
}

int request_flush(void *connection, uint32_t flags)
{
    (void)flags;
    struct nbd_connection *handle = connection;
    struct volume *volume = begin(handle, false);
    if (!volume)
        return -1;
    int error = check_still_there(handle, volume);
    if (!error && handle->kind != VERSION_SNAPSHOT) {
        error = volume_flush(volume);
        if (error == -EROFS && !handle->client.writable)
            error = 0;
    }
    return end(handle, error);
}

int request_extents(void *connection, uint32_t count, uint64_t offset, uint32_t flags,
                    struct nbdkit_extents *extents)
{
    struct nbd_connection *handle = connection;
    struct volume *volume = begin(handle, false);
    if (!volume)
        return -1;
    uint64_t stop = offset + (count < EXTENTS_SPAN_MAX ? count : EXTENTS_SPAN_MAX);
    int error = 0;
    bool previous = false;
    for (unsigned step = 0; offset < stop && step < EXTENTS_STEPS_MAX && !error; step++) {
        uint64_t length;
        bool hole;
        error =
            volume_extent(volume, handle->client.version, stop - offset, offset, &length, &hole);
        if (error)
            return end(handle, step ? 0 : error);
        /* nbdkit joins neighbours of one kind into the single extent that was asked for. */
        if (step && hole != previous && flags & NBDKIT_FLAG_REQ_ONE)
            break;
        if (nbdkit_add_extent(extents, offset, length,
                              hole ? NBDKIT_EXTENT_HOLE | NBDKIT_EXTENT_ZERO : 0) != 0)
            error = -ENOMEM;
        previous = hole;
        offset += length;
    }
    return end(handle, error);
}
