/* SPDX-License-Identifier: BSD-3-Clause */
/* The Unix socket of `redoubt serve`, and the URIs of its exports. */
#include "admin/commands/cmd_serve.h"

#include "common/heap_text.h"
#include "common/percent.h"
#include "common/units.h"
#include "common/unix_socket.h"
#include "volume/location.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREDECESSOR_PATIENCE_MS 3000

char *serve_uri(const struct serve_plan *plan, const char *export_name)
{
    AUTO_FREE char *name = percent_encode(export_name);
    if (!plan->network_uri) {
        AUTO_FREE char *socket = percent_encode(plan->unix_socket);
        return text_format("nbd+unix:///%s?socket=%s", name, socket);
    }
    if (plan->psk_file) {
        AUTO_FREE char *file = percent_encode(plan->psk_file);
        return text_format("%s/%s?tls-psk-file=%s", plan->network_uri, name, file);
    }
    return text_format("%s/%s%s", plan->network_uri, name,
                       plan->certificates ? "?tls-certificates=CLIENT-DIR" : "");
}

/* In /tmp anyone could have made it first. */
static bool make_own_directory(const char *path)
{
    struct stat status;
    return (mkdir(path, 0700) == 0 || errno == EEXIST) && lstat(path, &status) == 0 &&
           S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH));
}

static int choose_default(struct serve_plan *plan)
{
    struct words places = {0};
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    if (runtime && runtime[0] == '/')
        words_add(&places, "%s/redoubt", runtime);
    if (geteuid() == 0)
        words_add(&places, "/run/redoubt");
    words_add(&places, "/tmp/redoubt-%u", (unsigned)geteuid());

    char *name = volume_name_of(plan->path);
    for (size_t i = 0; i < places.count && name && !plan->unix_socket; i++) {
        if (make_own_directory(places.list[i]) &&
            asprintf(&plan->unix_socket, "%s/%.48s.sock", places.list[i], name) < 0)
            plan->unix_socket = NULL;
    }
    free(name);
    words_free(&places);
    return plan->unix_socket ? EXIT_DONE
                             : fail("found no private directory for the socket; give --unix PATH");
}

/* Only a refusal proves that it is dead. */
static bool is_stale(const char *path)
{
    /* A datagram socket is turned away by a live listener without being accepted and logged. */
    int fd = unix_connect(path, SOCK_DGRAM);
    if (fd >= 0)
        close(fd);
    return fd == -ECONNREFUSED || fd == -ENOENT;
}

static int clear_stale(const char *path)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return EXIT_DONE;
    if (!S_ISSOCK(status.st_mode))
        return fail("%s exists and is not a socket, so it was left alone; give another --unix",
                    path);
    for (uint64_t start = monotonic_ms(); !is_stale(path); sleep_ms(50)) {
        if (monotonic_ms() - start > PREDECESSOR_PATIENCE_MS)
            return fail("another server is listening on %s; stop it, or give another --unix", path);
    }
    if (unlink(path) != 0 && errno != ENOENT)
        return fail("cannot remove the stale socket %s: %s", path, error_text(-errno));
    return EXIT_DONE;
}

int serve_socket_prepare(struct serve_plan *plan)
{
    if (plan->network_uri)
        return EXIT_DONE;
    if (!plan->unix_socket && choose_default(plan) != EXIT_DONE)
        return EXIT_FAILED;
    char *absolute = absolute_path(plan->unix_socket);
    if (!absolute)
        return fail("cannot work out the full path of %s", plan->unix_socket);
    free(plan->unix_socket);
    plan->unix_socket = absolute;
    if (strlen(absolute) > UNIX_PATH_BYTES_MAX)
        return fail("the socket path %s is longer than the %zu bytes that the system allows; give "
                    "a shorter --unix",
                    absolute, UNIX_PATH_BYTES_MAX);
    words_add_all(&plan->server_arguments, WORDS("--unix", absolute));
    return clear_stale(absolute);
}

void serve_socket_remove(const struct serve_plan *plan)
{
    /* If our server never bound it, it may be another's by now. */
    struct stat status;
    if (!plan->network_uri && lstat(plan->unix_socket, &status) == 0 && S_ISSOCK(status.st_mode) &&
        is_stale(plan->unix_socket))
        unlink(plan->unix_socket);
}
