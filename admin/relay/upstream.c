/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A server that crashes forgets writes that it acknowledged but had not flushed. A client that
 * merely reconnects would go on to a successful flush, and its filesystem would commit a journal
 * with holes in it. So every change is kept in the backlog until a flush covers it, and replayed
 * before anything else is sent on new connections.
 *
 * A request borrows a connection, and updates the backlog before it gives that back. When one
 * connection breaks, no more are lent. Once all are back, the keeper thread has the connections and
 * the backlog to itself, and replaces them all, so they never lead to two lives of the server.
 *
 * Giving up is final. After a rollback or a long outage the volume may no longer be what the
 * filesystem above remembers, and only mounting it again is safe.
 */
#include "admin/relay/upstream.h"

#include "admin/relay/backlog.h"
#include "common/units.h"

#include <errno.h>
#include <nbdkit-plugin.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define BACKLOG_FLUSH_BYTES ((size_t)32 << 20) /* from here the keeper flushes */
#define BACKLOG_FULL_BYTES ((size_t)128 << 20) /* and from here writers do */
#define HEARTBEAT_S 1
#define RETRY_MS 200
#define ABANDON_GRACE_MS 1000

enum link_state {
    LINK_UP,
    LINK_BROKEN,
    LINK_GIVEN_UP
};

struct upstream {
    const struct upstream_options *options;
    struct upstream_traits traits;
    pthread_t keeper;
    bool started;

    pthread_mutex_t lock;
    pthread_cond_t available;   /* a connection came back, or the state changed */
    pthread_cond_t keeper_work; /* on the monotonic clock */
    enum link_state state;
    bool closing;
    struct nbd_handle *idle[UPSTREAM_CONNECTIONS_MAX];
    unsigned idle_count, lent_count;
    struct backlog backlog;
};

static void disconnect_all(struct upstream *up)
{
    while (up->idle_count)
        export_disconnect(up->idle[--up->idle_count]);
}

static struct upstream_traits traits_of(struct nbd_handle *nbd)
{
    return (struct upstream_traits){
        .identity = export_identity_of(nbd),
        .size = (uint64_t)nbd_get_size(nbd),
        .writable = nbd_is_read_only(nbd) == 0,
        .can_trim = nbd_can_trim(nbd) == 1,
        .can_zero = nbd_can_zero(nbd) == 1,
        .can_fua = nbd_can_fua(nbd) == 1,
        .can_extents = nbd_can_meta_context(nbd, LIBNBD_CONTEXT_BASE_ALLOCATION) == 1,
    };
}

/* -ESTALE if the export is no longer the one that this relay began with. */
static int check_unchanged(const struct upstream *up, struct nbd_handle *nbd,
                           struct problem *problem)
{
    struct upstream_traits now = traits_of(nbd);
    if (!export_identity_equal(&now.identity, &up->traits.identity) || now.size < up->traits.size)
        return problem_set(problem, -ESTALE, "the volume was rolled back or replaced");
    if (up->traits.writable && !now.writable)
        return problem_set(problem, -EROFS, "the export has become read-only");
    return 0;
}

static int connect_all(struct upstream *up, bool first_time, struct problem *problem)
{
    const struct upstream_options *options = up->options;
    while (up->idle_count < options->connections) {
        struct nbd_handle *nbd;
        int error = export_connect(options->uri, options->export_name, &nbd, problem);
        if (error)
            return error;
        up->idle[up->idle_count++] = nbd;
        if (first_time && up->idle_count == 1)
            up->traits = traits_of(nbd);
        error = check_unchanged(up, nbd, problem);
        if (error)
            return error;
        if (up->traits.writable && nbd_can_flush(nbd) != 1)
            return problem_set(problem, -ENOTSUP, "the server cannot flush, so no data is safe");
        if (nbd_can_multi_conn(nbd) != 1)
            break;
    }
    return 0;
}

/* On the oldest connection: if that still works, the others lead to the same server process. */
static int replay(struct upstream *up, struct problem *problem)
{
    if (!up->backlog.first)
        return 0;
    int error = 0;
    for (const struct change *change = up->backlog.first; change && !error; change = change->next)
        error = request_send(up->idle[0], &change->request);
    if (!error)
        error = request_send(up->idle[0], &(struct request){.kind = REQUEST_FLUSH});
    return error ? problem_set(problem, error, "cannot repeat the unflushed writes: %s",
                               error_text(error))
                 : 0;
}

static void record_failure(const struct upstream *up, const char *cause)
{
    struct problem report;
    problem_set(&report, 0, "gave up on the server (%s); %s", cause,
                up->backlog.first ? "writes since the last flush may be lost"
                                  : "everything that it acknowledged had been flushed");
    nbdkit_error("%s. Every request now fails: detach and attach again", report.text);
    FILE *file = up->options->failure_file ? fopen(up->options->failure_file, "we") : NULL;
    if (file) {
        (void)fputs(report.text, file);
        (void)fclose(file);
    }
}

static bool asked_to_abandon(struct upstream *up)
{
    pthread_mutex_lock(&up->lock);
    bool closing = up->closing;
    pthread_mutex_unlock(&up->lock);
    const char *file = up->options->abandon_file;
    return closing || (file && access(file, F_OK) == 0);
}

/* Returns the next state. Runs without the lock, while nothing is lent. */
static enum link_state reconnect(struct upstream *up)
{
    nbdkit_error("lost the server; requests wait for up to %s",
                 format_duration(up->options->patience_ms).text);
    uint64_t began = monotonic_ms(), last_wanted = began;
    for (;; sleep_ms(RETRY_MS)) {
        struct problem problem;
        disconnect_all(up);
        int error = connect_all(up, false, &problem);
        if (!error)
            error = replay(up, &problem);
        if (!error) {
            nbdkit_error("the server is back; repeated %ju unflushed changes",
                         (uintmax_t)(up->backlog.added - up->backlog.dropped));
            return LINK_UP;
        }
        uint64_t now = monotonic_ms();
        if (!asked_to_abandon(up))
            last_wanted = now;
        if (error == -ESTALE || now - began >= up->options->patience_ms ||
            now - last_wanted >= ABANDON_GRACE_MS) {
            disconnect_all(up);
            record_failure(up, problem.text);
            return LINK_GIVEN_UP;
        }
    }
}

/* Sends it once. Called with the lock held and a connection idle; drops the lock meanwhile. */
static int attempt(struct upstream *up, const struct request *request, struct change *change)
{
    struct nbd_handle *nbd = up->idle[--up->idle_count];
    uint64_t mark = up->backlog.added;
    up->lent_count++;
    pthread_mutex_unlock(&up->lock);
    int error = request_send(nbd, request);
    pthread_mutex_lock(&up->lock);

    if (error == -ENOTCONN)
        up->state = LINK_BROKEN;
    else if (!error && change)
        backlog_add(&up->backlog, change);
    else if (!error && request->kind == REQUEST_FLUSH)
        backlog_drop(&up->backlog, mark);
    up->idle[up->idle_count++] = nbd;
    up->lent_count--;
    pthread_cond_signal(&up->available);
    if (up->state == LINK_BROKEN || up->backlog.bytes >= BACKLOG_FLUSH_BYTES)
        pthread_cond_signal(&up->keeper_work);
    return error;
}

static void rest(struct upstream *up, bool *timed_out)
{
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += HEARTBEAT_S;
    *timed_out = pthread_cond_timedwait(&up->keeper_work, &up->lock, &until) == ETIMEDOUT;
}

/*
 * The heartbeat finds a dead server while the backlog can still be replayed in good time, and lets
 * a stopping nbdkit, which waits for the next request of each client, send us away.
 */
static void *keep(void *argument)
{
    struct upstream *up = argument;
    uint8_t sector[512];
    const struct request flush = {.kind = REQUEST_FLUSH};
    const struct request heartbeat = {
        .kind = REQUEST_READ, .length = sizeof sector, .target = sector};
    bool beat_due = false, flush_failed = false;

    pthread_mutex_lock(&up->lock);
    while (up->state != LINK_GIVEN_UP) {
        bool usable = up->state == LINK_UP && up->idle_count;
        bool unflushed = up->backlog.first && !flush_failed;
        if (up->closing && !unflushed)
            break;
        if (up->state == LINK_BROKEN && !up->lent_count) {
            pthread_mutex_unlock(&up->lock);
            enum link_state next = reconnect(up);
            pthread_mutex_lock(&up->lock);
            up->state = next;
            backlog_drop(&up->backlog, up->backlog.added);
            pthread_cond_broadcast(&up->available);
        } else if (usable && unflushed &&
                   (up->closing || up->backlog.bytes >= BACKLOG_FLUSH_BYTES)) {
            int error = attempt(up, &flush, NULL);
            flush_failed = error && error != -ENOTCONN;
        } else if (usable && beat_due) {
            (void)attempt(up, &heartbeat, NULL);
            beat_due = flush_failed = false;
        } else {
            rest(up, &beat_due);
        }
    }
    pthread_mutex_unlock(&up->lock);
    return NULL;
}

static int send_until_answered(struct upstream *up, const struct request *request,
                               struct change *change)
{
    int error = -ENOTCONN;
    while (error == -ENOTCONN) {
        if (up->state == LINK_GIVEN_UP)
            return -EIO;
        if (up->state == LINK_UP && up->idle_count)
            error = attempt(up, request, change);
        else
            pthread_cond_wait(&up->available, &up->lock);
    }
    return error;
}

int upstream_request(struct upstream *up, const struct request *request)
{
    /* Even one with FUA is kept: replaying an older change without it would undo it. */
    struct change *change = NULL;
    if (request_changes_data(request) && !(change = change_copy(request)))
        return -ENOMEM;

    int error = 0;
    pthread_mutex_lock(&up->lock);
    if (change && up->backlog.bytes >= BACKLOG_FULL_BYTES)
        error = send_until_answered(up, &(struct request){.kind = REQUEST_FLUSH}, NULL);
    if (!error)
        error = send_until_answered(up, request, change);
    pthread_mutex_unlock(&up->lock);
    if (error)
        free(change);
    return error;
}

int upstream_open(const struct upstream_options *options, struct upstream **upstream,
                  struct problem *problem)
{
    struct upstream *up = calloc(1, sizeof *up);
    if (!up)
        return problem_set(problem, -ENOMEM, "out of memory");
    up->options = options;
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_mutex_init(&up->lock, NULL);
    pthread_cond_init(&up->available, NULL);
    pthread_cond_init(&up->keeper_work, &monotonic);
    pthread_condattr_destroy(&monotonic);

    int error = connect_all(up, true, problem);
    if (error)
        upstream_close(up);
    else
        *upstream = up;
    return error;
}

const struct upstream_traits *upstream_traits(const struct upstream *up)
{
    return &up->traits;
}

int upstream_start(struct upstream *up)
{
    int error = pthread_create(&up->keeper, NULL, keep, up);
    up->started = !error;
    return -error;
}

void upstream_close(struct upstream *up)
{
    if (up->started) {
        pthread_mutex_lock(&up->lock);
        up->closing = true;
        pthread_cond_signal(&up->keeper_work);
        pthread_mutex_unlock(&up->lock);
        pthread_join(up->keeper, NULL);
    }
    if (up->backlog.first)
        record_failure(up, "it refused the last flush");
    backlog_drop(&up->backlog, up->backlog.added);
    disconnect_all(up);
    pthread_cond_destroy(&up->keeper_work);
    pthread_cond_destroy(&up->available);
    pthread_mutex_destroy(&up->lock);
    free(up);
}
