/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The answering end of a link, as `redoubt remote` runs it on a replica. Whatever a caller says, as
 * its sender or as its puller, the replica still opens and keeps its snapshot and that one's lock.
 */
#include "admin/remote/link_server.h"
#include "io/file.h"
#include "stream/receive.h"
#include "stream/send.h"
#include "tests/fuzz/dialogue.h"
#include "tests/lib/tap.h"
#include "tests/sim/link.h"
#include "tests/sim/rig.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
    char path[32];          /* of a file in memory, which makes syncing free */
    struct link full, next; /* the streams of "precious", and of a snapshot after it */
} world;

struct replica {
    struct io *io;
    struct volume *volume;
};

static void send_snapshot(struct rig *primary, const char *name, struct send_request *request,
                          struct link *stream)
{
    const struct stream_sink sink = link_sink(stream);
    const struct version_id head = rig_find(primary, VERSION_HEAD, NULL);
    request->base = request->snapshot;
    tap_require(volume_write(primary->volume, head, name, strlen(name), 0) == 0);
    tap_require(rig_snapshot(primary, name, 0, &request->snapshot) == 0);
    tap_require(stream_send(primary->volume, request, &sink, NULL, NULL) == 0);
}

static void build_world(void)
{
    const struct volume_spec spec = rig_spec(MIB);
    struct send_request request = {0};
    struct rig primary;
    rig_create(&primary, &spec);
    send_snapshot(&primary, "precious", &request, &world.full);
    send_snapshot(&primary, "next", &request, &world.next);
    rig_free(&primary);
    (void)snprintf(world.path, sizeof world.path, "/proc/self/fd/%d", memfd_create("replica", 0));
    (void)signal(SIGPIPE, SIG_IGN);
}

static bool open_replica(struct replica *replica, bool create)
{
    const struct io_file_options options = {.engine = IO_ENGINE_SYSCALLS};
    struct volume_spec spec = rig_spec(MIB);
    spec.replica = true;
    return io_file_open(world.path, &options, &replica->io) == 0 &&
           (!create || volume_create(replica->io, &spec, NULL, NULL) == 0) &&
           volume_open(replica->io, &(struct volume_options){0}, &replica->volume, NULL) == 0;
}

static void close_replica(struct replica *replica)
{
    tap_require(volume_close(replica->volume, NULL) == 0);
    replica->io->ops->close(replica->io);
}

static void make_replica(struct version_info *precious)
{
    const struct receive_request request = {.lock_ms = DAY_MS};
    const struct stream_source source = link_source(&world.full);
    struct replica replica;
    tap_require(truncate(world.path, 0) == 0);
    world.full.position = 0;
    tap_require(open_replica(&replica, true));
    tap_require(stream_receive(replica.volume, &source, &request, NULL, precious, NULL) == 0);
    close_replica(&replica);
}

static void require_snapshot(const struct version_info *precious)
{
    struct replica replica;
    struct version_info info;
    if (!open_replica(&replica, false) || version_describe(replica.volume, precious->id, &info) ||
        info.kind != VERSION_SNAPSHOT || !record_equal(&info.record, &precious->record) ||
        info.locked_until_ms < precious->locked_until_ms)
        abort();
    close_replica(&replica);
}

static void answer(enum role role, const uint8_t *data, size_t size)
{
    const struct link_server_options options = {
        .input = memfd_create("link", MFD_CLOEXEC),
        .output = open("/dev/null", O_WRONLY | O_CLOEXEC),
        .path = world.path,
        .role = role,
        .terms = {.keep_ms = 1, .grant_ms = 2 * DAY_MS, .allow_read = true, .puller = "vault"},
        .timeout_ms = MINUTE_MS,
    };
    struct problem problem;
    tap_require(options.input >= 0 && options.output >= 0);
    dialogue_write(options.input, 1, data, size,
                   (struct iovec){world.next.bytes, world.next.length});
    tap_require(lseek(options.input, 0, SEEK_SET) == 0);
    (void)link_serve(&options, &problem);
    close(options.input);
    close(options.output);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct version_info precious;
    if (!world.path[0])
        build_world();
    make_replica(&precious);
    answer(ROLE_RECEIVER, data, size);
    answer(ROLE_SENDER, data, size);
    require_snapshot(&precious);
    return 0;
}
