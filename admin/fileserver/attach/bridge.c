/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/attach/bridge.h"

#include "admin/fileserver/attach/absolute_uri.h"
#include "admin/fileserver/attach/bridge_probe.h"
#include "admin/fileserver/attach/daemon.h"
#include "admin/fileserver/relay/relay_session.h"
#include "common/heap_text.h"
#include "common/own_program.h"
#include "common/units.h"
#include "common/writeback.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#define RELAY_MODULE "nbdkit-redoubt-relay-plugin.so"
#define RELAY_PROGRAM "redoubt-relay"
#define TLS_SETTINGS "/etc/gnutls/config"
#define TLS_SETTINGS_VARIABLE "GNUTLS_SYSTEM_PRIORITY_FILE"
#define DEFAULT_PATIENCE_MS ((uint64_t)10 * 60 * 1000)
#define LAST_FLUSH_LIMIT_MS 120000
#define RELEASE_LIMIT_MS 5000
#define SILENT_AFTER_MS 3000 /* a relay asks it something every second */

const struct command_option bridge_options[] = {
    {"reconnect", OPTION_DURATION, "TIME", "how long to wait for a server that went away (10m)"},
    {0},
};

int bridge_plan_from(struct invocation *invocation, char **uri, struct bridge_plan *plan)
{
    const char *given = invocation->operands[0];
    *uri = uri_with_absolute_paths(given);
    if (strncmp(*uri, "nbd", 3) != 0 || !strstr(*uri, "://"))
        return fail_usage(invocation,
                          "\"%s\" is not an NBD URI, such as nbd://HOST/office or "
                          "nbd+unix:///office?socket=PATH. `redoubt serve` prints the right one",
                          given);
    if (geteuid() != 0)
        return fail("%s needs root; run it with sudo", invocation->command->name);
    *plan = (struct bridge_plan){
        .uri = *uri,
        .patience_ms = option_value(invocation, "reconnect", DEFAULT_PATIENCE_MS),
    };
    return EXIT_DONE;
}

/* The server tells hosts apart, but not two users on one host. Returns the locked descriptor. */
static int claim_for_writing(const struct bridge_plan *plan, const struct bridge *bridge,
                             struct problem *problem)
{
    const struct export_identity *identity = &bridge->identity;
    AUTO_FREE char *key = text_format("%s %s", identity->volume, identity->id);
    AUTO_FREE char *lock = state_root_path("writer", identity->volume[0] ? key : plan->uri);
    int fd = open(lock, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return problem_set(problem, -errno, "cannot create %s: %s", lock, error_text(-errno));
    if (flock(fd, LOCK_EX | LOCK_NB) == 0)
        return fd;
    close(fd);
    return problem_set(problem, -EBUSY,
                       "this host already has that volume attached or exported over iSCSI, and a "
                       "filesystem does not survive two writers. Detach it first");
}

static void socket_relay_arguments(const struct run_state *state, const struct bridge_plan *plan,
                                   const char *module, bool overlay, struct words *argv)
{
    words_add_all(argv,
                  WORDS("nbdkit", "--foreground", "--log=stderr", "--tls=off", "--threads=4"));
    words_add(argv, "--unix=%s/" STATE_SOCKET, state->directory);
    words_add(argv, "--pidfile=%s/relay.ready", state->directory);
    if (overlay)
        words_add(argv, "--filter=cow");
    words_add(argv, "%s", module);
    words_add(argv, "boundless=%s", overlay ? "no" : "yes");
    words_add(argv, "uri=%s", plan->uri);
    words_add(argv, "connections=%u", RELAY_CONNECTIONS);
    words_add(argv, "patience-ms=%ju", (uintmax_t)plan->patience_ms);
    words_add(argv, "board=%s/board", state->directory);
}

/*
 * With a pre-shared key GnuTLS prefers ChaCha20, at a tenth of the speed of its next choice,
 * AES-GCM. libnbd has no setting for that, so the relay gets the system's settings and one more.
 */
static int choose_tls_cipher(const struct run_state *state, struct words *environment,
                             struct problem *problem)
{
    AUTO_FREE char *given = read_fact("%s", getenv(TLS_SETTINGS_VARIABLE) ?: TLS_SETTINGS);
    AUTO_FREE char *settings =
        text_format("%s\n[overrides]\ntls-disabled-cipher = CHACHA20-POLY1305\n", given);
    words_add(environment, TLS_SETTINGS_VARIABLE "=%s/gnutls", state->directory);
    return state_put(state, "gnutls", settings, problem);
}

static int start_relay(const struct run_state *state, struct daemon relay, struct problem *problem)
{
    AUTO_FREE char *ready = state_path(state, "relay.ready");
    struct words environment = {0};
    /* nbdkit's overlay holds decrypted blocks, which must not reach a disk. */
    words_add(&environment, "TMPDIR=%s", access("/dev/shm", W_OK) ? state->directory : "/dev/shm");
    int error = choose_tls_cipher(state, &environment, problem);
    relay.name = "relay";
    relay.ready_file = ready;
    relay.environment = environment.list;
    if (!error)
        error = daemon_start(state, &relay, problem);
    words_free(&environment);
    return error;
}

static int start_socket_relay(const struct run_state *state, const struct bridge_plan *plan,
                              bool overlay, int claim, struct problem *problem)
{
    AUTO_FREE char *module = installed_file(REDOUBT_PLUGIN_FROM_BINDIR, RELAY_MODULE, problem);
    if (!module)
        return -ENOENT;
    struct words argv = {0};
    socket_relay_arguments(state, plan, module, overlay, &argv);
    const int error =
        start_relay(state, (struct daemon){.argv = argv.list, .extra = claim}, problem);
    words_free(&argv);
    return error;
}

static int start_file_relay(const struct run_state *state, const struct bridge_plan *plan,
                            const char *use, int claim, struct problem *problem)
{
    AUTO_FREE char *program = installed_file(REDOUBT_HELPER_FROM_BINDIR, RELAY_PROGRAM, problem);
    AUTO_FREE char *mountpoint = state_path(state, "fuse");
    AUTO_FREE char *patience = text_format("%ju", (uintmax_t)plan->patience_ms);
    if (!program)
        return -ENOENT;
    if (mkdir(mountpoint, 0700) && errno != EEXIST)
        return problem_set(problem, -errno, "cannot create %s: %s", mountpoint, error_text(-errno));
    const struct daemon relay = {.argv = WORDS(program, use, plan->uri, state->directory, patience),
                                 .extra = claim,
                                 .orphan_signal = plan->supervised ? SIGTERM : 0};
    return start_relay(state, relay, problem);
}

static int record(const struct run_state *state, const struct bridge_plan *plan,
                  const struct bridge *bridge, struct problem *problem)
{
    const struct export_identity *identity = &bridge->identity;
    AUTO_FREE char *description = text_format("volume=%s kind=%s id=%s head=%s", identity->volume,
                                              identity->kind, identity->id, identity->head);
    int error = state_put(state, "uri", plan->uri, problem);
    if (!error)
        error = state_put(state, "identity", description, problem);
    if (!error && bridge->read_only)
        error = state_put(state, "read-only", "yes", problem);
    return error;
}

int bridge_start(const struct run_state *state, const struct bridge_plan *plan,
                 struct bridge *bridge, struct problem *problem)
{
    int error = bridge_probe(plan, bridge, problem);
    if (error)
        return error;
    int claim = bridge->read_only ? 0 : claim_for_writing(plan, bridge, problem);
    if (claim < 0)
        return claim;

    /* Children inherit both: none may wait for the writeback that it serves, or be killed for it.
     */
    writeback_become_flusher();
    writeback_shield_from_oom();
    const bool overlay = plan->overlay && bridge->read_only;
    error = plan->as_socket
                ? start_socket_relay(state, plan, overlay, claim, problem)
                : start_file_relay(state, plan, overlay ? "overlay" : "disk", claim, problem);
    if (claim)
        close(claim);
    if (!error && !bridge->read_only && !bridge->identity.has_lease)
        notice("this export has no lease, so losing the connection will be final. It is shared, or "
               "its server is not this version of Redoubt");
    return error ? error : record(state, plan, bridge, problem);
}

int bridge_start_for_snapshots(const struct run_state *state, const struct bridge_plan *plan,
                               struct problem *problem)
{
    return start_file_relay(state, plan, "snapshots", 0, problem);
}

int bridge_open_snapshot(const struct run_state *state, const char *export_name,
                         struct problem *problem)
{
    if (strchr(export_name, '/'))
        return problem_set(problem, -EINVAL, "its name has a slash, which Redoubt never allows");
    AUTO_FREE char *path = text_format("%s/fuse/%s", state->directory, export_name);
    const int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_DIRECT | O_CLOEXEC, 0600);
    if (file >= 0)
        return file;
    return problem_set(problem, -errno, "cannot connect to it: %s",
                       errno == EACCES ? "the server no longer offers it" : error_text(-errno));
}

char *bridge_socket(const struct run_state *state)
{
    return state_path(state, STATE_SOCKET);
}

char *bridge_file(const struct run_state *state)
{
    return state_path(state, "fuse/disk");
}

bool bridge_relay_runs(const struct run_state *state)
{
    return daemon_runs(state, "relay");
}

char *bridge_uri(const struct run_state *state)
{
    return state_get(state, "uri");
}

struct export_identity bridge_identity(const struct run_state *state)
{
    AUTO_FREE char *description = state_get(state, "identity");
    return export_identity_parse(description);
}

bool bridge_is_writable(const struct run_state *state)
{
    return state_has(state, "uri") && !state_has(state, "read-only");
}

struct board *bridge_board(const struct run_state *state, struct problem *problem)
{
    AUTO_FREE char *path = state_path(state, "board");
    return board_open(path, problem);
}

void bridge_skip_outage(const struct run_state *state, bool skip)
{
    struct board *board = bridge_board(state, NULL);
    if (board)
        board->skip_outage = skip;
    board_close(board);
}

void bridge_skip_full(const struct run_state *state, bool skip)
{
    struct board *board = bridge_board(state, NULL);
    if (board)
        board->skip_full = skip;
    board_close(board);
}

void bridge_set_impatient(const struct run_state *state, bool impatient)
{
    bridge_skip_outage(state, impatient);
    bridge_skip_full(state, impatient);
}

struct bridge_status bridge_status(const struct run_state *state)
{
    struct board *board = bridge_board(state, NULL);
    if (!board)
        return (struct bridge_status){0};
    /* A relay that was killed while it waited has left its count behind. */
    const struct bridge_status status = {
        .writer = board->writer,
        .room_bytes = board->room_bytes,
        .size = board->size,
        .loss = board->loss,
        .waits_for_room = board->waiting > 0 && daemon_runs(state, "relay"),
        .waits_for_server = !board->gave_up && board->heard_ms + SILENT_AFTER_MS < monotonic_ms() &&
                            daemon_runs(state, "relay"),
        .alarm = board->alarm,
        .gave_up = board->gave_up,
        .closed = board->closed,
    };
    board_close(board);
    return status;
}

/* A loop device lets go of the file a moment after its last user, which may be udev. */
static int unmount_file(const struct run_state *state, bool force)
{
    AUTO_FREE char *directory = state_path(state, "fuse");
    uint64_t deadline = monotonic_ms() + (force ? RELEASE_LIMIT_MS / 10 : RELEASE_LIMIT_MS);
    while (umount2(directory, UMOUNT_NOFOLLOW) && errno == EBUSY) {
        if (monotonic_ms() > deadline)
            return force ? umount2(directory, UMOUNT_NOFOLLOW | MNT_DETACH | MNT_FORCE) : -1;
        sleep_ms(10);
    }
    return 0;
}

int bridge_stop(const struct run_state *state, bool force, struct problem *problem)
{
    if (unmount_file(state, force) && !force)
        return problem_set(problem, -EBUSY, "its device is still in use");
    daemon_stop(state, "relay", SIGTERM, force ? RELEASE_LIMIT_MS : LAST_FLUSH_LIMIT_MS);
    return 0;
}
