/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A server that crashes forgets writes that it acknowledged but had not flushed. A client that
 * merely reconnects would go on to a successful flush, and its filesystem would commit a journal
 * with holes in it. So every change is kept in the backlog until a flush covers it, and replayed
 * before anything else is sent on new connections.
 *
 * A request borrows a connection, and updates the backlog before it gives that back. When one
 * connection breaks, no more are lent. Once all are back, the upkeep thread has the session and
 * the backlog to itself, and replaces every connection, so they never lead to two lives of the
 * server.
 *
 * A server that shares our buffers may still carry out a request that we have abandoned, with
 * whatever its buffer holds by then. So that buffer is not used again until a new session has cut
 * the old one off, and after giving up never.
 *
 * A change that finds no room is sent again until it does, without a time limit: above us it is
 * part of a save that has succeeded already.
 *
 * When the volume has grown, lending pauses until new connections have taken over from the old.
 * Session and server are the same, so nothing is replayed.
 *
 * Giving up is final. The volume may no longer be what the filesystem above remembers, and only
 * mounting it again is safe.
 */
#include "admin/fileserver/relay/upstream.h"

#include "admin/fileserver/relay/backlog.h"
#include "common/bytes.h"
#include "common/units.h"

#include <err.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#define BACKLOG_FLUSH_BYTES ((size_t)32 << 20) /* from here the upkeep thread flushes */
#define BACKLOG_FULL_BYTES ((size_t)128 << 20) /* and from here writers do */
#define QUIET_MS 5000 /* it also flushes after such a pause in the changes */
#define HEARTBEAT_MS 1000
#define LEASE_HEARTBEAT_MS 200 /* which also asks how much room is left */
#define RETRY_MS 200
#define GROWTH_RETRY_MS 3000
#define SKIP_GRACE_MS 1000

enum link_state {
    LINK_UP,
    LINK_PAUSED,
    LINK_BROKEN,
    LINK_GIVEN_UP
};

struct upstream {
    uint64_t patience_ms;
    struct board *board;
    pthread_t upkeep;
    bool started;
    atomic_bool closing;

    pthread_mutex_t lock;
    pthread_cond_t available; /* a connection came back, or the state changed */
    pthread_cond_t upkeep_work;
    enum link_state state;
    struct relay_session session;
    unsigned lent_count;
    const void *abandoned[RELAY_CONNECTIONS_MAX]; /* buffers, at most one for each connection */
    unsigned abandoned_count;
    struct backlog backlog;
    uint64_t written_bytes; /* ever */
    uint64_t changed_ms;
    uint64_t shrunk_at; /* the count of changes then */
    uint64_t reported_size;
    uint64_t refused_size, growth_retry_ms; /* of the last failure to follow it */
};

static const struct nbd_request flush = {.kind = REQUEST_FLUSH};

/* Called with the lock held, like all below that do not say otherwise. */
static void give_up(struct upstream *up, enum loss_cause cause, const char *reason)
{
    if (up->state == LINK_GIVEN_UP)
        return;
    up->state = LINK_GIVEN_UP;
    for (const struct kept_change *change = up->backlog.first; change; change = change->next)
        if (change->holder) /* a replay may have been abandoned too */
            buffers_hold(change->holder, change->request.source);
    /* After a mere outage with all flushed, nothing is lost until a request fails. */
    if (up->session.traits.writable && (cause != LOSS_OUTAGE || up->backlog.first))
        board_note_loss(up->board, cause);
    up->board->gave_up = true;
    warnx("gave up on the server: %s. Every request now fails: detach and attach again", reason);
    pthread_cond_broadcast(&up->available);
}

/* A server that lacks memory is waited for like one that lacks space. */
static bool is_shortage(int error)
{
    return error == -ENOSPC || error == -ENOMEM;
}

/* A request's wait for room. Start it as {0}. */
struct room_wait {
    bool waiting;
    uint64_t last_wanted_ms;
};

/* Called without the lock. Pauses, and says whether to try again. */
static bool wait_for_room(struct upstream *up, struct room_wait *wait)
{
    const uint64_t now = monotonic_ms();
    if (!wait->waiting && up->board->waiting++ == 0)
        warnx("the volume is full, or its host is short of space or memory; writes wait "
              "until there is room. See `redoubt status` on the storage host");
    if (!wait->waiting || !(up->board->skip_full || up->closing))
        wait->last_wanted_ms = now;
    wait->waiting = true;
    sleep_ms(RETRY_MS);
    return now - wait->last_wanted_ms < SKIP_GRACE_MS;
}

static void end_wait(struct upstream *up, const struct room_wait *wait)
{
    if (wait->waiting)
        up->board->waiting--;
}

/* On the oldest connection: if that still works, the others lead to the same server process. */
static int repeat(struct upstream *up, const struct nbd_request *request)
{
    struct room_wait wait = {0};
    int error;
    do
        error = relay_session_send(&up->session, up->session.idle[0], request, up->backlog.added);
    while (is_shortage(error) && wait_for_room(up, &wait));
    end_wait(up, &wait);
    return error;
}

/* Like reconnect, this runs without the lock, while nothing is lent. */
static int replay(struct upstream *up, enum loss_cause *final, struct problem *problem)
{
    int error = 0;
    for (const struct kept_change *change = up->backlog.first; change && !error;
         change = change->next)
        error = repeat(up, &change->request);
    if (!error && up->backlog.first)
        error = repeat(up, &flush);
    if (is_shortage(error))
        *final = LOSS_FULL;
    return error ? problem_set(problem, error, "cannot repeat the unflushed writes: %s",
                               error_text(error))
                 : 0;
}

/* LOSS_NONE once the server is back, or else why to give up. */
static enum loss_cause reconnect(struct upstream *up, struct problem *problem)
{
    if (!relay_session_can_resume(&up->session)) {
        problem_set(problem, 0,
                    "the connection broke, and without a lease nothing shows that the "
                    "export is unchanged");
        return LOSS_OUTAGE;
    }
    warnx("lost the server; requests wait for up to %s", format_duration(up->patience_ms).text);
    for (uint64_t began = monotonic_ms(), last_wanted = began;; sleep_ms(RETRY_MS)) {
        enum loss_cause final = LOSS_NONE;
        int error = relay_session_resume(&up->session, up->backlog.dropped, &final, problem);
        if (!error) {
            const uint64_t reached = monotonic_ms();
            error = replay(up, &final, problem);
            began += monotonic_ms() - reached; /* waiting for room is no outage */
        }
        if (!error || final)
            return final;
        const uint64_t now = monotonic_ms();
        if (!up->board->skip_outage && !up->closing)
            last_wanted = now;
        if (now - began >= up->patience_ms || now - last_wanted >= SKIP_GRACE_MS)
            return LOSS_OUTAGE;
    }
}

static void mend_link(struct upstream *up)
{
    struct problem problem;
    pthread_mutex_unlock(&up->lock);
    const enum loss_cause final = reconnect(up, &problem);
    pthread_mutex_lock(&up->lock);
    if (final) {
        give_up(up, final, problem.text);
    } else if (up->state == LINK_BROKEN) {
        warnx("the server is back; repeated %ju unflushed changes",
              (uintmax_t)(up->backlog.added - up->backlog.dropped));
        up->state = LINK_UP;
        backlog_drop(&up->backlog, up->backlog.added);
        while (up->abandoned_count)
            buffers_release(up->session.buffers, up->abandoned[--up->abandoned_count]);
        pthread_cond_broadcast(&up->available);
    }
}

/* Needs a connection to be idle. Drops the lock until take_back. */
static struct nbd_handle *lend(struct upstream *up)
{
    struct nbd_handle *nbd = up->session.idle[--up->session.idle_count];
    up->lent_count++;
    pthread_mutex_unlock(&up->lock);
    return nbd;
}

static void take_back(struct upstream *up, struct nbd_handle *nbd, int error)
{
    pthread_mutex_lock(&up->lock);
    if (error != -ENOTCONN)
        up->board->heard_ms = monotonic_ms();
    else if (up->state != LINK_GIVEN_UP)
        up->state = LINK_BROKEN;
    up->session.idle[up->session.idle_count++] = nbd;
    up->lent_count--;
    pthread_cond_signal(&up->available);
    if (up->state != LINK_UP)
        pthread_cond_signal(&up->upkeep_work);
}

static void note_change(struct upstream *up, struct kept_change *change)
{
    const uint64_t bytes = change->request.kind == REQUEST_WRITE ? change->request.length : 0;
    up->written_bytes += bytes;
    up->changed_ms = monotonic_ms();
    up->board->room_bytes = excess(up->board->room_bytes, bytes);
    backlog_add(&up->backlog, change);
    if (up->backlog.bytes >= BACKLOG_FLUSH_BYTES)
        pthread_cond_signal(&up->upkeep_work);
}

static void note_abandoned(struct upstream *up, const void *data)
{
    if (!buffers_contain(up->session.buffers, data))
        return;
    buffers_hold(up->session.buffers, data);
    up->abandoned[up->abandoned_count++] = data;
}

/* Sends it once. */
static int attempt(struct upstream *up, const struct nbd_request *request,
                   struct kept_change *change)
{
    const uint64_t mark = up->backlog.added;
    struct nbd_handle *nbd = lend(up);
    const int error = relay_session_send(&up->session, nbd, request, mark);
    take_back(up, nbd, error);
    if (error == -ENOTCONN && up->session.writer)
        note_abandoned(up, request_data(request));
    else if (!error && change)
        note_change(up, change);
    else if (!error && request->kind == REQUEST_FLUSH)
        backlog_drop(&up->backlog, mark);
    return error;
}

static void ask_for_report(struct upstream *up)
{
    const uint64_t written_before = up->written_bytes;
    struct lease_report report;
    struct nbd_handle *nbd = lend(up);
    const int error = lease_ask(nbd, &report, up->board);
    take_back(up, nbd, !error && report.standing != LEASE_HELD ? -ENOTCONN : error);
    if (error)
        return;
    up->board->room_bytes = excess(report.room_bytes, up->written_bytes - written_before);
    up->board->alarm = report.alarm;
    up->reported_size = report.size;
    for (size_t i = 0; i < FORMER_SIZES; i++)
        up->board->former_sizes[i] = report.former_sizes[i];
}

static int change_over(struct upstream *up, struct successors *next, struct problem *problem)
{
    int error = -ENOTCONN;
    if (up->state == LINK_UP)
        up->state = LINK_PAUSED;
    while (up->state == LINK_PAUSED && up->lent_count)
        pthread_cond_wait(&up->upkeep_work, &up->lock);
    if (up->state == LINK_PAUSED) {
        const uint64_t flushed = up->backlog.dropped;
        pthread_mutex_unlock(&up->lock);
        error = successors_take_over(&up->session, next, flushed, problem);
        pthread_mutex_lock(&up->lock);
    }
    if (up->state == LINK_PAUSED)
        up->state = LINK_UP; /* the next request finds out if it is not */
    pthread_cond_broadcast(&up->available);
    return error;
}

static void follow_growth(struct upstream *up)
{
    if (up->state != LINK_UP || up->reported_size <= up->session.traits.size ||
        monotonic_ms() < up->growth_retry_ms)
        return;
    struct successors next = {0};
    struct problem problem = {"the server went away meanwhile"};
    pthread_mutex_unlock(&up->lock);
    int error = successors_connect(&up->session, &next, &problem);
    pthread_mutex_lock(&up->lock);
    if (!error)
        error = change_over(up, &next, &problem);
    successors_disconnect(&next);
    up->board->size = up->session.traits.size;
    if (!error)
        return;
    if (up->refused_size != up->reported_size)
        warnx("the volume has grown to %s, but that takes new connections, which fail: %s. Work "
              "goes on at the old size until they succeed",
              format_size(up->reported_size).text, problem.text);
    up->refused_size = up->reported_size;
    up->growth_retry_ms = monotonic_ms() + GROWTH_RETRY_MS;
}

/*
 * Finds a dead server while the backlog can still be replayed in good time, and lets a stopping
 * nbdkit, which waits for the next request of each client, send us away.
 */
static void beat(struct upstream *up)
{
    uint8_t sector[512];
    const struct nbd_request read = {
        .kind = REQUEST_READ, .length = sizeof sector, .target = sector};
    if (up->session.writer)
        ask_for_report(up);
    else
        (void)attempt(up, &read, NULL);
}

static void shrink_once_quiet(struct upstream *up, uint64_t now)
{
    if (up->backlog.first || up->shrunk_at == up->backlog.added || now < up->changed_ms + QUIET_MS)
        return;
    up->shrunk_at = up->backlog.added;
    buffers_shrink(up->session.buffers);
}

static void rest(struct upstream *up, uint64_t until_ms)
{
    const struct timespec until = timespec_of_ms(until_ms);
    (void)pthread_cond_clockwait(&up->upkeep_work, &up->lock, CLOCK_MONOTONIC, &until);
}

static bool flush_is_due(const struct upstream *up, uint64_t now)
{
    return up->closing || up->backlog.bytes >= BACKLOG_FLUSH_BYTES ||
           now - up->changed_ms >= QUIET_MS;
}

static void *run_upkeep(void *argument)
{
    struct upstream *up = argument;
    const uint64_t interval = up->session.writer ? LEASE_HEARTBEAT_MS : HEARTBEAT_MS;
    uint64_t next_beat = 0;
    bool flush_failed = false;

    pthread_mutex_lock(&up->lock);
    while (up->state != LINK_GIVEN_UP) {
        const bool usable = up->state == LINK_UP && up->session.idle_count;
        const bool unflushed = up->backlog.first && !flush_failed;
        const uint64_t now = monotonic_ms();
        if (up->closing && !unflushed)
            break;
        if (up->state == LINK_BROKEN && !up->lent_count) {
            mend_link(up);
        } else if (usable && now >= next_beat && !up->closing) {
            beat(up);
            follow_growth(up);
            shrink_once_quiet(up, now);
            next_beat = monotonic_ms() + interval;
            flush_failed = false;
        } else if (usable && unflushed && flush_is_due(up, now)) {
            const int error = attempt(up, &flush, NULL);
            flush_failed = error && error != -ENOTCONN;
        } else {
            rest(up, now < next_beat ? next_beat : now + interval);
        }
    }
    /* Connections left open would keep another host from writing. */
    while (up->lent_count)
        pthread_cond_wait(&up->upkeep_work, &up->lock);
    relay_session_end(&up->session);
    pthread_mutex_unlock(&up->lock);
    return NULL;
}

static int send_until_answered(struct upstream *up, const struct nbd_request *request,
                               struct kept_change *change)
{
    int error = -ENOTCONN;
    while (error == -ENOTCONN) {
        if (up->state == LINK_GIVEN_UP)
            return -EIO;
        if (request->kind == REQUEST_FLUSH && !up->backlog.first) {
            pthread_cond_signal(&up->available); /* in case that it took another's turn */
            return 0;
        }
        if (up->state == LINK_UP && up->session.idle_count)
            error = attempt(up, request, change);
        else
            pthread_cond_wait(&up->available, &up->lock);
    }
    return error;
}

static int send_through_shortage(struct upstream *up, const struct nbd_request *request,
                                 struct kept_change *change)
{
    struct room_wait wait = {0};
    int error;
    while (is_shortage(error = send_until_answered(up, request, change))) {
        pthread_mutex_unlock(&up->lock);
        const bool again = wait_for_room(up, &wait);
        pthread_mutex_lock(&up->lock);
        if (!again)
            give_up(up, LOSS_FULL, "the volume is still full");
    }
    end_wait(up, &wait);
    return error;
}

/* Even one with FUA is kept: replaying an older change without it would undo it. */
static struct kept_change *keep_once_possible(const struct nbd_request *request,
                                              struct buffers *buffers)
{
    struct kept_change *change;
    while (!(change = change_keep(request, buffers)))
        sleep_ms(RETRY_MS);
    return change;
}

/*
 * A filesystem depends on no trim. But a read that fails can make it shut down, and drop the saves
 * that it has not written yet.
 */
static void note_failure(struct upstream *up, const struct nbd_request *request)
{
    const bool gave_up = up->state == LINK_GIVEN_UP;
    if (up->session.traits.writable && request->kind != REQUEST_TRIM)
        board_note_loss(up->board, gave_up ? LOSS_OUTAGE : LOSS_REQUEST_FAILED);
}

int upstream_request(struct upstream *up, const struct nbd_request *request)
{
    struct kept_change *change =
        request_changes_data(request) ? keep_once_possible(request, up->session.buffers) : NULL;
    int error = 0;
    pthread_mutex_lock(&up->lock);
    if (change && up->backlog.bytes >= BACKLOG_FULL_BYTES)
        error = send_through_shortage(up, &flush, NULL);
    if (!error)
        error = send_through_shortage(up, request, change);
    if (error)
        note_failure(up, request);
    pthread_mutex_unlock(&up->lock);
    if (error)
        change_free(change);
    return error;
}

static void free_upstream(struct upstream *up)
{
    backlog_drop(&up->backlog, up->backlog.added);
    relay_session_end(&up->session);
    board_close(up->board);
    free(up);
}

int upstream_open(const struct upstream_options *options, struct upstream **upstream,
                  struct problem *problem)
{
    struct upstream *up = malloc(sizeof *up);
    if (!up)
        return problem_set(problem, -ENOMEM, "out of memory");
    *up = (struct upstream){
        .patience_ms = options->patience_ms,
        .board = board_open(options->board_file, problem),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .available = PTHREAD_COND_INITIALIZER,
        .upkeep_work = PTHREAD_COND_INITIALIZER,
        .session = {.address = options->address,
                    .buffers = options->buffers,
                    .wanted = options->connections},
    };
    up->session.board = up->board;
    const int error = up->board ? relay_session_begin(&up->session, problem) : -EIO;
    if (error) {
        free_upstream(up);
        return error;
    }
    up->board->writer = up->session.writer;
    up->board->size = up->session.traits.size;
    pthread_mutex_lock(&up->lock);
    beat(up);
    pthread_mutex_unlock(&up->lock);
    *upstream = up;
    return 0;
}

const struct export_traits *upstream_traits(const struct upstream *up)
{
    return &up->session.traits;
}

bool upstream_shares_buffers(const struct upstream *up)
{
    return up->session.shares_buffers;
}

int upstream_start(struct upstream *up)
{
    int error = pthread_create(&up->upkeep, NULL, run_upkeep, up);
    up->started = !error;
    return -error;
}

void upstream_close(struct upstream *up)
{
    if (up->started) {
        pthread_mutex_lock(&up->lock);
        up->closing = true;
        pthread_cond_signal(&up->upkeep_work);
        pthread_mutex_unlock(&up->lock);
        pthread_join(up->upkeep, NULL);
    }
    if (up->backlog.first)
        give_up(up, LOSS_REQUEST_FAILED, "it refused the last flush");
    up->board->closed = true;
    free_upstream(up);
}
