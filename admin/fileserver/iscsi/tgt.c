/* SPDX-License-Identifier: BSD-3-Clause */
/* The driver for kernels without LIO: a tgtd of our own. */
#include "admin/fileserver/attach/daemon.h"
#include "admin/fileserver/iscsi/target.h"
#include "common/heap_text.h"
#include "common/unix_socket.h"
#include "crypto/secret.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
                  const char *const *rest, struct problem *problem)
{
    struct words argv = {0};
    words_add_all(&argv, WORDS("tgtadm", "--lld", "iscsi", "--mode", mode, "--op", operation));
    words_add_all(&argv, rest);
    AUTO_FREE char *setting = socket_setting(state);
    const struct child_job job = {.environment = WORDS(setting), .timeout_ms = ADMIN_LIMIT_MS};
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
                       WORDS("--tid", tid, "--user", chap->initiator.user), problem);
    if (error || !chap->target.user[0])
        return error;
    error = create_account(state, &chap->target, problem);
    if (!error)
        error = tgtadm(state, "account", "bind",
                       WORDS("--tid", tid, "--user", chap->target.user, "--outgoing"), problem);
    return error;
}

static bool tgt_runs(const struct run_state *state)
{
    return daemon_runs(state, "tgtd");
}

static int launch(const struct run_state *state, const struct target *target,
                  struct problem *problem)
{
    AUTO_FREE char *setting = socket_setting(state);
    AUTO_FREE char *ready = state_path(state, SOCKET_NAME ".0");
    AUTO_FREE char *portal = text_format("portal=%s", endpoint_format(&target->portal).text);
    const struct daemon tgtd = {
        .name = "tgtd",
        .argv = WORDS("tgtd", "--foreground", "--iscsi", portal),
        .environment = WORDS(setting, "NOTIFY_SOCKET="), /* readiness is ours to tell */
        .ready_file = ready,
        .orphan_signal = SIGKILL,
    };
    int error = daemon_start(state, &tgtd, problem);
    if (error)
        return error;
    /* Its socket exists a moment before it listens. */
    for (int attempt = 0; attempt < ADMIN_ATTEMPTS && tgt_runs(state); attempt++)
        if (!tgtadm(state, "portal", "show", NULL, NULL))
            return 0;
    return problem_set(problem, -ECHILD, "tgtd did not start");
}

static int create_lun(const struct run_state *state, const char *tid, const struct target *target,
                      struct problem *problem)
{
    /* Through the page cache, reads go stale. The store "aio" would not flush. */
    int error = tgtadm(state, "logicalunit", "new",
                       WORDS("--tid", tid, "--lun", "1", "--bstype", "rdwr", "--bsoflags", "direct",
                             "--blocksize", "512", "--backing-store", target->file),
                       problem);
    AUTO_FREE char *parameters = text_format(
        "vendor_id=Redoubt,product_id=Volume,scsi_id=%s,scsi_sn=%s,lbppbe=3,thin_provisioning=0,"
        "readonly=%d",
        target->serial_number.text, target->serial_number.text, target->read_only);
    if (!error)
        error = tgtadm(state, "logicalunit", "update",
                       WORDS("--tid", tid, "--lun", "1", "--params", parameters), problem);
    return error;
}

uint32_t tgt_target_number(const struct target *target)
{
    AUTO_FREE char *digits = text_format("%.7s", target->serial_number.text);
    return 1 + strtoul(digits, NULL, 16);
}

static int tgt_start(const struct run_state *state, struct target *target, struct problem *problem)
{
    AUTO_FREE char *number = text_format("%u", tgt_target_number(target));
    const char *tid = number;
    int error = launch(state, target, problem);
    if (!error)
        error = tgtadm(state, "target", "new", WORDS("--tid", tid, "--targetname", target->iqn),
                       problem);
    if (!error)
        error = create_lun(state, tid, target, problem);
    if (!error && target->chap)
        error = require_chap(state, tid, target->chap, problem);
    if (!error)
        error = tgtadm(state, "target", "bind", WORDS("--tid", tid, "--initiator-address", "ALL"),
                       problem);
    return error;
}

/* It ignores SIGTERM, and holds no write that it has acknowledged. */
static void tgt_stop(const struct run_state *state)
{
    daemon_stop(state, "tgtd", SIGKILL, ADMIN_LIMIT_MS);
}

/*
 * tgt reads the size only as it opens the file. To have it do that again would fail the commands
 * that come meanwhile, whereas after a lost connection initiators log in and repeat them.
 */
static int tgt_grow(const struct run_state *state, struct target *target, struct problem *problem)
{
    target->ready = false;
    tgt_stop(state);
    return tgt_start(state, target, problem);
}

const struct target_driver tgt_driver = {
    .name = "tgt", .start = tgt_start, .grow = tgt_grow, .runs = tgt_runs, .stop = tgt_stop};
