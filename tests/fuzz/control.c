/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Control messages. An input is read as frames and parsed as a request, and a request is run on a
 * scratch volume in each role but the admin's. None may cost the volume its snapshot.
 */
#include "control/message.h"
#include "ops/dispatch.h"
#include "tests/fuzz/edited.h"
#include "tests/lib/tap.h"
#include "tests/sim/rig.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define INPUT_BYTES_MAX 8192 /* fits a socket's buffer */

static struct open_volume *opened;
static struct version_info precious;

static struct keyring *new_keyring(void)
{
    struct keyring *keyring;
    tap_require(keyring_import(rig_spec(MIB).id, &(struct key_token){.master = {1}}, &keyring) ==
                0);
    return keyring;
}

/* Also drops the cached ciphers, which sit in mapped memory and so look like leaks. */
static void reopen(void)
{
    tap_require(open_volume_reopen(opened, new_keyring(), NULL) == 0);
}

static void serve_scratch_volume(void)
{
    const struct open_volume_options options = {
        .file = {.create = true, .engine = IO_ENGINE_SYSCALLS}, .server = true};
    const struct volume_spec spec = rig_spec(MIB);
    const struct snapshot_request request = {.name = "precious"};
    struct keyring *keyring = new_keyring();
    struct version_info head;
    tap_require(open_volume_new(tap_scratch("fuzzed.rdbt"), &options, &opened, NULL) == 0);
    tap_require(volume_create(open_volume_io(opened), &spec, keyring, NULL) == 0);
    tap_require(open_volume_reopen(opened, keyring, NULL) == 0);

    struct volume *volume = open_volume_enter(opened);
    tap_require(version_find(volume, VERSION_HEAD, NULL, &head, NULL) == 0);
    tap_require(volume_write(volume, head.id, "files", 5, 0) == 0);
    tap_require(snapshot_create(volume, head.id, &request, &precious.id, NULL) == 0);
    tap_require(version_describe(volume, precious.id, &precious) == 0);
    open_volume_leave(opened);
    reopen();
}

static void require_snapshot(void)
{
    struct version_info info;
    if (version_describe(open_volume_enter(opened), precious.id, &info) < 0 ||
        info.kind != VERSION_SNAPSHOT ||
        memcmp(info.record.digest, precious.record.digest, HASH_BYTES) != 0)
        abort();
    open_volume_leave(opened);
}

static void run_request(const void *text, size_t length)
{
    static const enum role roles[] = {ROLE_FILESERVER, ROLE_RECEIVER, ROLE_SENDER};
    struct problem problem;
    struct request request;
    if (request_parse(text, length, &request, &problem) < 0)
        return;
    (void)failure_parse(request.arguments, &problem);
    for (size_t i = 0; i < COUNT_OF(roles); i++) {
        struct call call = {.opened = opened,
                            .role = roles[i],
                            .arguments = request.arguments,
                            .stream = -1,
                            .problem = &problem};
        int result = operation_run(request.operation, &call, &(struct call_listener){0});
        json_decref(result < 0 ? failure_build(result, &problem) : call.result);
    }
    if (operation_find(request.operation))
        reopen();
    require_snapshot();
    json_decref(request.message);
}

static void run_frames(const uint8_t *data, size_t size)
{
    int ends[2];
    tap_require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    tap_require(write(ends[0], data, size) == (ssize_t)size);
    close(ends[0]);
    const struct channel channel = {.fd = ends[1]};
    for (int result = 0; result == 0;) {
        char *text;
        size_t length;
        result = frame_receive(&channel, REQUEST_BYTES_MAX, &text, &length, NULL);
        if (result == 0)
            run_request(text, length);
        free(text);
    }
    close(ends[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!opened) {
        (void)rig_keyring(); /* starts the crypto library */
        serve_scratch_volume();
    }
    if (size > 0 && size <= INPUT_BYTES_MAX) {
        run_request(data, size);
        run_frames(data, size);
    }
    return 0;
}
