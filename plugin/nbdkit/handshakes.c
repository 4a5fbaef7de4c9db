/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * nbdkit waits for a client for ever, and gives a plugin neither the socket nor a way to close it.
 * So each connection's thread enters its peer in a list, and a watcher finds the sockets of the
 * peers that must go and shuts them down, which ends whatever stage of the handshake they are in.
 *
 * A new connection displaces an old one and is not itself refused, since it may be the one with the
 * key. The host with the most handshakes loses first.
 */
#include "nbdkit/handshakes.h"

#include "common/address.h"
#include "common/bytes.h"
#include "common/problem.h"
#include "common/units.h"
#include "nbdkit/nbdkit_api.h"
#include "nbdkit/sockets.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#define PATIENCE_MS 15000
#define HANDSHAKES_MAX 1024
/* How often the watcher looks, and so also how fast displaced peers can displace others in turn. */
#define ROUND_MS 250
/* Between rounds there may be this many times the limit. nbdkit takes 3 descriptors for each. */
#define OVERSHOOT 4
#define DESCRIPTORS_EACH 4
#define LOG_INTERVAL_MS 60000
#define STRANGERS_LOGGED_MAX 100 /* in such an interval */

/* Tells TCP connections apart. Those of one process to a Unix socket all look the same. */
struct socket_identity {
    struct sockaddr_in6 socket;
    pid_t process;
};

struct connection {
    LIST_ENTRY(connection) link;
    struct socket_identity peer;
    struct address host;
    uint64_t since_ms;
    bool paused;
    bool admitted; /* it has asked about exports, which with TLS takes the key */
    size_t newer;  /* handshakes of the same host, as of the watcher's last round */
};

struct handshake_set {
    struct connection *list[HANDSHAKES_MAX * OVERSHOOT];
    size_t count;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, connection) connections;
static size_t connection_count, limit;
static bool watching;
static pthread_t watcher;
static pthread_key_t ending;
static _Thread_local struct connection own;

static struct socket_identity peer_from(const struct sockaddr_storage *name, pid_t process)
{
    struct socket_identity peer = {.process = process};
    memcpy(&peer.socket, name, sizeof peer.socket);
    return peer;
}

/* False for what is not a connection to nbdkit, such as one to a control socket. */
static bool identify(int fd, struct socket_identity *peer)
{
    struct sockaddr_storage name = {0};
    struct sockaddr_un ours = {0};
    struct ucred other = {0};
    if (getpeername(fd, (struct sockaddr *)&name, &(socklen_t){sizeof name}) != 0)
        return false;
    if (name.ss_family == AF_UNIX &&
        (getsockname(fd, (struct sockaddr *)&ours, &(socklen_t){sizeof ours}) != 0 ||
         !ours.sun_path[0] ||
         getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &(socklen_t){sizeof other}) != 0))
        return false;
    *peer = peer_from(&name, other.pid);
    return true;
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_peer(const void *left, const void *right)
{
    const struct connection *const *a = left, *const *b = right;
    return memcmp(&(*a)->peer, &(*b)->peer, sizeof(struct socket_identity));
}

static int by_host_newest_first(const void *left, const void *right)
{
    const struct connection *const *a = left, *const *b = right;
    const int order = memcmp(&(*a)->host, &(*b)->host, sizeof(struct address));
    return order ? order : compare((*b)->since_ms, (*a)->since_ms);
}

static int by_right_to_stay(const void *left, const void *right)
{
    const struct connection *const *a = left, *const *b = right;
    const int order = compare((*a)->newer, (*b)->newer);
    return order ? order : compare((*b)->since_ms, (*a)->since_ms);
}

static void sort(struct handshake_set *selection, int (*order)(const void *, const void *))
{
    qsort(selection->list, selection->count, sizeof(struct connection *), order);
}

static bool holds_peer(const struct handshake_set *sorted, const struct connection *connection)
{
    return bsearch(&connection, sorted->list, sorted->count, sizeof(struct connection *), by_peer);
}

/* Leaves out those that cannot be told from a connection with an export. */
static void select_handshakes(struct handshake_set *handshakes)
{
    static struct handshake_set paused;
    paused.count = handshakes->count = 0;
    for (struct connection *each = LIST_FIRST(&connections); each; each = LIST_NEXT(each, link)) {
        if (each->paused)
            paused.list[paused.count++] = each;
    }
    sort(&paused, by_peer);
    for (struct connection *each = LIST_FIRST(&connections); each; each = LIST_NEXT(each, link)) {
        if (!holds_peer(&paused, each))
            handshakes->list[handshakes->count++] = each;
    }
}

static void keep_late_and_surplus(struct handshake_set *handshakes)
{
    struct connection **list = handshakes->list;
    sort(handshakes, by_host_newest_first);
    for (size_t i = 0; i < handshakes->count; i++) {
        const bool same_host = i > 0 && address_equal(&list[i]->host, &list[i - 1]->host);
        list[i]->newer = same_host ? list[i - 1]->newer + 1 : 0;
    }
    sort(handshakes, by_right_to_stay);

    const uint64_t now_ms = monotonic_ms();
    size_t kept = 0;
    for (size_t i = 0; i < handshakes->count; i++) {
        if (i >= limit || now_ms - list[i]->since_ms > PATIENCE_MS)
            list[kept++] = list[i];
    }
    handshakes->count = kept;
}

static bool is_selected(int fd, const struct handshake_set *sorted)
{
    struct connection found;
    return identify(fd, &found.peer) && holds_peer(sorted, &found);
}

static void shut_if_selected(int fd, void *sorted)
{
    if (!is_selected(fd, sorted))
        return;
    /* By now the number may be another connection's. That of a copy cannot. */
    const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return;
    if (is_selected(copy, sorted))
        (void)shutdown(copy, SHUT_RDWR);
    close(copy);
}

/* One that is missed, or is slow to end, is simply selected again. */
static void close_late_and_surplus(void)
{
    static struct handshake_set selection;
    static uint64_t next_log_ms;
    select_handshakes(&selection);
    keep_late_and_surplus(&selection);
    if (selection.count == 0)
        return;
    const struct connection *worst = selection.list[selection.count - 1];
    if (monotonic_ms() >= next_log_ms) {
        nbdkit_error("closing %zu connection(s) that did not finish the handshake, as from %s",
                     selection.count,
                     worst->peer.socket.sin6_family == AF_UNIX ? "this host"
                                                               : address_format(&worst->host).text);
        next_log_ms = monotonic_ms() + LOG_INTERVAL_MS;
    }
    sort(&selection, by_peer);
    sockets_search(shut_if_selected, &selection);
}

static bool any_handshake(void)
{
    for (struct connection *each = LIST_FIRST(&connections); each; each = LIST_NEXT(each, link)) {
        if (!each->paused)
            return true;
    }
    return false;
}

/* The lock is held from selecting to closing, so that no export is opened in between. */
static void *watch(void *unused)
{
    pthread_mutex_lock(&lock);
    while (watching) {
        if (!any_handshake()) {
            pthread_cond_wait(&changed, &lock);
            continue;
        }
        const uint64_t due_ms = monotonic_ms() + ROUND_MS;
        const struct timespec due = timespec_of_ms(due_ms);
        while (watching && pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &due) == 0)
            continue;
        close_late_and_surplus();
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

/* nbdkit logs a failure of TLS without the address, which is what fail2ban needs. */
static bool is_stranger_to_log(const struct connection *connection)
{
    static uint64_t interval;
    static unsigned logged;
    if (connection->admitted || connection->peer.socket.sin6_family == AF_UNIX)
        return false;
    if (interval != monotonic_ms() / LOG_INTERVAL_MS)
        logged = 0;
    interval = monotonic_ms() / LOG_INTERVAL_MS;
    return logged++ < STRANGERS_LOGGED_MAX;
}

/* No callback says that a handshake was given up, but the connection's thread ends with it. */
static void forget(void *ended)
{
    struct connection *connection = ended;
    pthread_mutex_lock(&lock);
    if (is_stranger_to_log(connection))
        nbdkit_error("refused %s: it left without logging in",
                     address_format(&connection->host).text);
    LIST_REMOVE(connection, link);
    connection_count--;
    pthread_mutex_unlock(&lock);
}

int handshakes_watch(void)
{
    struct rlimit descriptors = {0};
    (void)getrlimit(RLIMIT_NOFILE, &descriptors);
    limit = min_u64(HANDSHAKES_MAX, descriptors.rlim_cur / OVERSHOOT / DESCRIPTORS_EACH);
    watching = true;
    int error = -pthread_key_create(&ending, forget);
    if (!error)
        error = -pthread_create(&watcher, NULL, watch, NULL);
    if (!error)
        return 0;
    watching = false;
    nbdkit_error("cannot start a thread: %s", error_text(error));
    return -1;
}

void handshakes_unwatch(void)
{
    if (!watching)
        return;
    pthread_mutex_lock(&lock);
    watching = false;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
    pthread_join(watcher, NULL);
}

bool handshakes_any_connection(void)
{
    pthread_mutex_lock(&lock);
    const bool any = connection_count > 0;
    pthread_mutex_unlock(&lock);
    return any;
}

int handshake_begin(void)
{
    struct sockaddr_storage name = {0};
    (void)nbdkit_peer_name((struct sockaddr *)&name, &(socklen_t){sizeof name});
    own.peer = peer_from(&name, name.ss_family == AF_UNIX ? (pid_t)nbdkit_peer_pid() : 0);
    (void)address_from_socket(&name, &own.host);

    pthread_mutex_lock(&lock);
    const size_t count = connection_count;
    const bool entered = count < limit * OVERSHOOT && pthread_setspecific(ending, &own) == 0;
    if (entered) {
        own.since_ms = monotonic_ms();
        LIST_INSERT_HEAD(&connections, &own, link);
        connection_count++;
        pthread_cond_signal(&changed);
    }
    pthread_mutex_unlock(&lock);
    if (!entered)
        nbdkit_error("refused a connection: %zu are open already, with or without an export; "
                     "`ss -p` shows whose they are",
                     count);
    return entered ? 0 : -1;
}

static void set_state(bool paused, uint64_t since_ms)
{
    pthread_mutex_lock(&lock);
    own.paused = paused;
    own.since_ms = since_ms;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
}

void handshake_admit(void)
{
    own.admitted = true;
}

void handshake_pause(void)
{
    handshake_admit();
    set_state(true, own.since_ms);
}

void handshake_resume(void)
{
    set_state(false, own.since_ms);
}

void handshake_restart(void)
{
    set_state(false, monotonic_ms());
}
