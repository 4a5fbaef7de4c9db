/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/iscsi/tgt.h"

#include "admin/fileserver/attach/daemon.h"
#include "common/heap_text.h"
#include "common/own_program.h"
#include "common/unix_socket.h"
#include "crypto/secret.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD_MODULE "redoubt-tgt-preload.so"
#define ADMIN_LIMIT_MS 60000
#define ADMIN_ATTEMPTS 50
#define SOCKET_NAME "tgt" /* tgtd adds its control port, which is 0 */

/* The head of a request on tgtd's management socket, in the host's byte order. */
struct management_header {
    uint32_t mode, operation;
    char driver[64];
    uint32_t length; /* with the text that follows */
    int32_t target;
    uint64_t session, lun;
    uint32_t connection, host, device_type, direction, pack, force;
};

enum {
    MANAGE_ACCOUNT = 7,
    OPERATION_NEW = 0
};

struct account_request {
    struct management_header header;
    char text[sizeof "user=,password=" + (size_t)2 * CHAP_TEXT_MAX];
};

static char *socket_setting(const struct run_state *state)
{
    return text_format("TGT_IPC_SOCKET=%s/" SOCKET_NAME, state->directory);
}

static int tgtadm(const struct run_state *state, const char *mode, const char *operation,
                  const char *const *rest, char **output, struct problem *problem)
{
    struct words argv = {0};
    words_add_all(&argv, WORDS("tgtadm", "--lld", "iscsi", "--mode", mode, "--op", operation));
    words_add_all(&argv, rest);
    AUTO_FREE char *setting = socket_setting(state);
    const struct child_job job = {
        .environment = WORDS(setting), .timeout_ms = ADMIN_LIMIT_MS, .output = output};
    int status = child_run(argv.list, &job, problem);
    words_free(&argv);
    return status ? -EIO : 0;
}

static int exchange(const struct run_state *state, const struct account_request *request)
{
    AUTO_FREE char *path = state_path(state, SOCKET_NAME ".0");
    const int fd = unix_connect(path, SOCK_STREAM);
    if (fd < 0)
        return fd;

    uint32_t reply[2]; /* error, length */
    errno = EPROTO;
    const bool done = write(fd, request, request->header.length) == request->header.length &&
                      recv(fd, reply, sizeof reply, MSG_WAITALL) == sizeof reply && !reply[0];
    const int error = done ? 0 : -errno;
    close(fd);
    return error;
}

/* tgtadm takes a secret only as an argument, for all to see, so this one request is made here. */
static int create_account(const struct run_state *state, const struct chap_account *account,
                          struct problem *problem)
{
    struct account_request *request = secret_alloc(sizeof *request);
    int error = -ENOMEM;
    if (request) {
        int length = snprintf(request->text, sizeof request->text, "user=%s,password=%s",
                              account->user, account->secret);
        request->header = (struct management_header){
            .mode = MANAGE_ACCOUNT,
            .operation = OPERATION_NEW,
            .driver = "iscsi",
            .length = (uint32_t)(sizeof request->header + (size_t)length + 1),
        };
        error = exchange(state, request);
    }
    secret_free(request);
    if (error)
        problem_set(problem, error, "tgtd took no CHAP account: %s", error_text(error));
    return error;
}

static int require_chap(const struct run_state *state, const char *tid, const struct chap *chap,
                        struct problem *problem)
{
    int error = create_account(state, &chap->initiator, problem);
    if (!error)
        error = tgtadm(state, "account", "bind",
                       WORDS("--tid", tid, "--user", chap->initiator.user), NULL, problem);
    if (error || !chap->target.user[0])
        return error;
    error = create_account(state, &chap->target, problem);
    if (!error)
        error =
            tgtadm(state, "account", "bind",
                   WORDS("--tid", tid, "--user", chap->target.user, "--outgoing"), NULL, problem);
    return error;
}

static int launch(const struct run_state *state, const struct target *target,
                  struct problem *problem)
{
    char *module = installed_file(REDOUBT_PLUGIN_FROM_BINDIR, PRELOAD_MODULE, problem);
    if (!module)
        return -ENOENT;
    int fd = open(module, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        problem_set(problem, 0, "cannot read %s: %s", module, error_text(-errno));
    free(module);
    if (fd < 0)
        return -EIO;

    AUTO_FREE char *setting = socket_setting(state);
    AUTO_FREE char *ready = state_path(state, SOCKET_NAME ".0");
    AUTO_FREE char *portal = text_format("portal=%s", endpoint_format(&target->portal).text);
    /* By descriptor, since LD_PRELOAD cannot hold a path with a space. Readiness is ours to tell.
     */
    const struct daemon tgtd = {
        .name = "tgtd",
        .argv = WORDS("tgtd", "--foreground", "--iscsi", portal),
        .environment = WORDS(setting, "LD_PRELOAD=/proc/self/fd/3", "NOTIFY_SOCKET="),
        .ready_file = ready,
        .extra = fd,
        .orphan_signal = SIGKILL,
    };
    int error = daemon_start(state, &tgtd, problem);
    close(fd);
    return error;
}

/* If it cannot have its portal, tgtd listens on port 3260 of every address instead. */
static int check_portal(const struct run_state *state, const struct target *target,
                        struct problem *problem)
{
    char *portals = NULL;
    int error = -EIO;
    /* Its socket exists a moment before it listens. */
    for (int attempt = 0; error && attempt < ADMIN_ATTEMPTS && tgt_runs(state); attempt++) {
        free(portals);
        error = tgtadm(state, "portal", "show", NULL, &portals, problem);
    }
    struct address_text wanted = endpoint_format(&target->portal);
    AUTO_FREE char *listing = text_format("Portal: %s,1\n", wanted.text);
    if (!tgt_runs(state))
        error = problem_set(problem, -ECHILD, "tgtd did not start");
    else if (!error && strcmp(portals, listing) != 0)
        error = problem_set(problem, -EADDRINUSE, "tgtd cannot listen on %s", wanted.text);
    free(portals);
    return error;
}

static int create_lun(const struct run_state *state, const char *tid, const struct target *target,
                      struct problem *problem)
{
    /* The store is the one that preload.c prepares. Through the page cache, reads go stale. */
    int error = tgtadm(state, "logicalunit", "new",
                       WORDS("--tid", tid, "--lun", "1", "--bstype", "smc", "--bsoflags", "direct",
                             "--blocksize", "512", "--backing-store", target->file),
                       NULL, problem);
    AUTO_FREE char *parameters = text_format(
        "vendor_id=Redoubt,product_id=Volume,scsi_id=%s,scsi_sn=%s,lbppbe=3,optimal_xfer_gran=8,"
        "thin_provisioning=0,readonly=%d",
        target->serial_number.text, target->serial_number.text, target->read_only);
    if (!error)
        error = tgtadm(state, "logicalunit", "update",
                       WORDS("--tid", tid, "--lun", "1", "--params", parameters), NULL, problem);
    return error;
}

static int admit(const struct run_state *state, const char *tid, const char *option,
                 const char *const *initiators, struct problem *problem)
{
    int error = 0;
    for (; initiators && *initiators && !error; initiators++)
        error = tgtadm(state, "target", "bind", WORDS("--tid", tid, option, *initiators), NULL,
                       problem);
    return error;
}

/* tgt makes one of the disk's identifiers from the target's number, so that is not simply 1. */
static char *target_number(const struct target *target)
{
    AUTO_FREE char *digits = text_format("%.7s", target->serial_number.text);
    return text_format("%lu", 1 + strtoul(digits, NULL, 16));
}

int tgt_start(const struct run_state *state, const struct target *target, struct problem *problem)
{
    int error = endpoint_try(&target->portal);
    if (error)
        return problem_set(problem, error, "cannot listen on %s: %s",
                           endpoint_format(&target->portal).text, error_text(error));
    AUTO_FREE char *number = target_number(target);
    const char *tid = number;
    bool open_to_all = !target->addresses.count && !target->names.count;
    error = launch(state, target, problem);
    if (!error)
        error = check_portal(state, target, problem);
    if (!error)
        error = tgtadm(state, "target", "new", WORDS("--tid", tid, "--targetname", target->iqn),
                       NULL, problem);
    if (!error)
        error = create_lun(state, tid, target, problem);
    if (!error && target->chap)
        error = require_chap(state, tid, target->chap, problem);
    if (!error)
        error = admit(state, tid, "--initiator-address",
                      open_to_all ? WORDS("ALL") : target->addresses.list, problem);
    if (!error)
        error = admit(state, tid, "--initiator-name", target->names.list, problem);
    return error;
}

bool tgt_runs(const struct run_state *state)
{
    return daemon_runs(state, "tgtd");
}

/* It ignores SIGTERM, and holds no write that it has acknowledged. */
void tgt_stop(const struct run_state *state)
{
    daemon_stop(state, "tgtd", SIGKILL, ADMIN_LIMIT_MS);
}
