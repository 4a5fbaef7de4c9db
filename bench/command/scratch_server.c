/* SPDX-License-Identifier: BSD-3-Clause */
#include "bench/command/scratch_server.h"

#include "admin/cli/command.h"
#include "common/child.h"
#include "common/files.h"
#include "common/heap_text.h"
#include "common/own_program.h"
#include "common/units.h"
#include "control/client.h"
#include "store/api/volume.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libnbd.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define START_PATIENCE_MS 180000 /* a key slot may take a minute to open */
#define PSK_FILE "psk"
#define POLL_MS 5
#define STOP_GRACE_MS 60000

uint64_t server_space(const struct server_spec *spec)
{
    if (!spec->cipher)
        return spec->size;
    return spec->capacity ? spec->capacity : volume_default_capacity(spec->size);
}

static void choose_names(struct bench_server *server, const struct scratch *scratch,
                         const struct server_spec *spec)
{
    static unsigned serial;
    char export[24];
    snprintf(export, sizeof export, "scratch%u", ++serial);
    *server = (struct bench_server){.name = spec->cipher ? spec->cipher->name : UNENCRYPTED,
                                    .network = spec->network};
    snprintf(server->image, sizeof server->image, "%s/%s.%s", scratch->data, export,
             spec->cipher ? "rdbt" : "raw");
    snprintf(server->socket, sizeof server->socket, "%s/%s.sock", scratch->run, export);
    snprintf(server->log, sizeof server->log, "%s/%s.log", scratch->run, export);
    if (spec->network)
        snprintf(server->uri, sizeof server->uri,
                 "nbds://redoubt@" PAIR_FAR_ADDRESS "/%s?tls-psk-file=%s/" PSK_FILE, export,
                 scratch->run);
    else
        snprintf(server->uri, sizeof server->uri, "nbd+unix:///%s?socket=%s", export,
                 server->socket);
}

static int create_volume(const char *path, const char *key, const struct server_spec *spec,
                         struct problem *problem)
{
    struct words argv = {0};
    words_add_all(&argv, WORDS(own_program(), "create", path, "--key-file", key, "--cipher",
                               spec->cipher->name, "--allow-weak-cipher", "--compress",
                               spec->lz4 ? "lz4" : "none"));
    words_add(&argv, "--size=%" PRIu64, spec->size);
    words_add(&argv, "--capacity=%" PRIu64, server_space(spec));
    words_add_all(&argv, spec->key_slot_options ? spec->key_slot_options
                                                : WORDS("--kdf-memory=64K", "--kdf-time=0.001s"));
    int status = child_run(argv.list, NULL, problem);
    words_free(&argv);
    return status > 0 ? -EIO : status;
}

/* Its control socket, like its port, can be reached only from its own network. */
static int enter_network(const struct bench_server *server, struct problem *problem)
{
    return server->network ? network_enter(server->network, problem) : 0;
}

static void leave_network(const struct bench_server *server)
{
    if (server->network)
        network_leave(server->network);
}

static int launch(struct bench_server *server, const struct scratch *scratch,
                  const struct server_spec *spec, struct problem *problem)
{
    struct words argv = {0};
    if (spec->cipher) {
        AUTO_FREE char *psk = text_format("%s/" PSK_FILE, scratch->run);
        words_add_all(&argv,
                      WORDS(own_program(), "serve", server->image, "--key-file", scratch->key));
        words_add_all(&argv, spec->network ? WORDS("--listen", PAIR_FAR_ADDRESS, "--tls-psk", psk,
                                                   "--generate-psk", "--allow", PAIR_NEAR_ADDRESS)
                                           : WORDS("--unix", server->socket));
        words_add_all(&argv, spec->policy ? WORDS("--policy", spec->policy) : NULL);
    } else {
        words_add_all(&argv, WORDS("nbdkit", "--foreground", "--unix", server->socket, "file"));
        words_add(&argv, "file=%s", server->image);
    }
    const struct child_server options = {.log = server->log,
                                         .environment = WORDS("NOTIFY_SOCKET=")};
    int error = enter_network(server, problem);
    if (!error)
        error = child_start_server(argv.list, &options, &server->pid, problem);
    leave_network(server);
    words_free(&argv);
    return error;
}

/* On a Unix socket, this also tells which process listens. */
static int answers(void *context)
{
    struct bench_server *server = context;
    struct ucred peer = {0};
    socklen_t length = sizeof peer;
    struct nbd_handle *nbd = nbd_create();
    if (!nbd)
        return false;
    nbd_set_uri_allow_local_file(nbd, true);
    const bool connected = nbd_connect_uri(nbd, server->uri) == 0;
    if (connected) {
        getsockopt(nbd_aio_get_fd(nbd), SOL_SOCKET, SO_PEERCRED, &peer, &length);
        nbd_shutdown(nbd, 0);
    }
    nbd_close(nbd);
    server->nbdkit_pid = peer.pid;
    return connected;
}

static int answers_with_control(void *context)
{
    const struct bench_server *server = context;
    const bool served = enter_network(server, NULL) == 0 && control_is_served(server->image);
    leave_network(server);
    return served && answers(context);
}

static int await_answer(struct bench_server *server, bool has_control, struct problem *problem)
{
    const struct child_goal goal = {.reached = has_control ? answers_with_control : answers,
                                    .context = server,
                                    .poll_ms = POLL_MS,
                                    .limit_ms = START_PATIENCE_MS,
                                    .interrupted = interrupted,
                                    .ended = "it ended as it started",
                                    .late = "it does not answer"};
    const int error = child_await(&server->pid, &goal, problem);
    return error && error != -EINTR ? server_blame(server, error, problem) : error;
}

int server_start(struct bench_server *server, const struct scratch *scratch,
                 const struct server_spec *spec, struct problem *problem)
{
    choose_names(server, scratch, spec);
    int error = spec->cipher ? create_volume(server->image, scratch->key, spec, problem)
                             : scratch_make_sparse(server->image, spec->size, problem);
    if (!error)
        error = launch(server, scratch, spec, problem);
    if (!error)
        error = await_answer(server, spec->cipher != NULL, problem);
    if (error)
        server_stop(server);
    return error;
}

void server_ask_to_stop(const struct bench_server *server)
{
    if (server->pid)
        kill(server->pid, SIGTERM);
}

void server_stop(struct bench_server *server)
{
    if (server->pid)
        child_stop(server->pid, STOP_GRACE_MS);
    server->pid = server->nbdkit_pid = 0;
    if (!*server->image)
        return;
    unlink(server->image);
    unlink(server->socket);
    unlink(server->log);
    *server->image = '\0';
}

int server_call(const struct bench_server *server, const char *operation, json_t *arguments,
                json_t **result, struct problem *problem)
{
    struct control *control =
        control_new(server->image, &(struct control_options){.served_only = true});
    int error =
        control ? enter_network(server, problem) : problem_set(problem, -ENOMEM, "out of memory");
    if (error)
        json_decref(arguments);
    else
        error = control_call(control, operation, arguments, result, problem);
    leave_network(server);
    (void)control_close(control, NULL);
    return error;
}

double server_cpu_seconds(const struct bench_server *server)
{
    clockid_t clock;
    struct timespec used;
    if (!server->nbdkit_pid || clock_getcpuclockid(server->nbdkit_pid, &clock) != 0 ||
        clock_gettime(clock, &used) != 0)
        return NAN;
    return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

int server_blame(const struct bench_server *server, int error, struct problem *problem)
{
    char last[300];
    const int log = open(server->log, O_RDONLY | O_CLOEXEC);
    file_last_line(log, last, sizeof last);
    if (log >= 0)
        close(log);
    const struct problem cause = *problem;
    return problem_set(problem, error, "the scratch server for %s failed: %s%s%s", server->name,
                       cause.text, *last ? "; it said: " : "", last);
}
