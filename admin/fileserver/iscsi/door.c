/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/iscsi/door.h"

#include "admin/cli/command.h"
#include "admin/fileserver/iscsi/amend.h"
#include "admin/fileserver/iscsi/answer_queue.h"
#include "admin/fileserver/iscsi/login.h"
#include "common/units.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define VISITS_MAX 256
#define STRANGERS_MAX 64
#define STRANGER_LIMIT_MS 60000
#define ROUND_MS 1000
#define PROBE_S 20 /* a host that misses three of these has gone */
#define PROBES 3

struct door {
    const struct target *target;
    uint64_t first_size;
    struct writer_seat seat;
    int listener;
    pthread_t porter;
    bool is_open;
    atomic_bool closing;
    GQueue visits; /* oldest first; only the porter touches it */
};

/* One connection. The porter frees it, so that its descriptors are good while it is listed. */
struct carried_connection {
    struct login login;
    uint64_t since_ms, known_size;
    struct amender *amender;
    pthread_t thread;
    atomic_bool is_stranger; /* it has no session with the disk, and has not been sent away */
    atomic_bool has_ended;
};

static void hang_up(struct carried_connection *visit)
{
    visit->is_stranger = false;
    (void)shutdown(visit->login.outer, SHUT_RDWR);
    (void)shutdown(visit->login.inner, SHUT_RDWR);
}

static void *carry_requests(void *context)
{
    struct carried_connection *visit = context;
    struct pdu pdu = {0};
    const size_t most = visit->login.is_discovery ? UINT16_MAX : PDU_DATA_MAX;
    while (pdu_receive(visit->login.outer, &pdu, most) && amend_request(visit->amender, &pdu) &&
           pdu_send(visit->login.inner, &pdu))
        ;
    hang_up(visit);
    pdu_free(&pdu);
    return NULL;
}

static void give_up_seat(struct login *login, bool logged_out)
{
    if (login->has_seat)
        seat_leave(login->seat, logged_out, monotonic_ms());
    login->has_seat = false;
}

static void carry_answers(struct carried_connection *visit)
{
    struct pdu pdu = {0};
    struct answer_queue queue = {.from_driver = visit->login.inner,
                                 .to_initiator = visit->login.outer};
    for (bool over = false; !over && answer_queue_next(&queue, &pdu);) {
        if (amend_answer(visit->amender, &pdu) &&
            !answer_queue_flush(&queue, &pdu, visit->login.target->device))
            amend_after_failed_flush(&pdu);
        over = pdu_opcode(&pdu) == PDU_LOGOUT_RESPONSE && !pdu.header[2];
        if (over)
            give_up_seat(&visit->login, true); /* before it can tell the next host to go ahead */
        over |= !pdu_send(visit->login.outer, &pdu);
    }
    answer_queue_free(&queue);
    pdu_free(&pdu);
}

static void carry_session(struct carried_connection *visit)
{
    struct endpoint reached_at = visit->login.target->portal;
    struct sockaddr_storage local = {0};
    if (!getsockname(visit->login.outer, (struct sockaddr *)&local, &(socklen_t){sizeof local}))
        (void)address_from_socket(&local, &reached_at.address);
    visit->amender = amender_new(visit->login.target, &reached_at, visit->known_size);
    pthread_t requests;
    if (pthread_create(&requests, NULL, carry_requests, visit) == 0) {
        carry_answers(visit);
        hang_up(visit);
        pthread_join(requests, NULL);
    }
    amender_free(visit->amender);
}

static void *attend(void *context)
{
    struct carried_connection *visit = context;
    if (login_conduct(&visit->login)) {
        visit->is_stranger = visit->login.is_discovery;
        carry_session(visit);
    }
    give_up_seat(&visit->login, false);
    hang_up(visit);
    visit->has_ended = true;
    return NULL;
}

static void set_option(int fd, int level, int option, int value)
{
    (void)setsockopt(fd, level, option, &value, sizeof value);
}

static void tune(const struct login *login)
{
    set_option(login->inner, IPPROTO_TCP, TCP_NODELAY, true);
    set_option(login->outer, IPPROTO_TCP, TCP_NODELAY, true);
    set_option(login->outer, SOL_SOCKET, SO_KEEPALIVE, true);
    set_option(login->outer, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_S);
    set_option(login->outer, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_S);
    set_option(login->outer, IPPROTO_TCP, TCP_KEEPCNT, PROBES);
}

static void free_visit(struct carried_connection *visit)
{
    close(visit->login.outer);
    if (visit->login.inner >= 0)
        close(visit->login.inner);
    g_free(visit);
}

static void receive_visit(struct door *door)
{
    struct sockaddr_storage peer = {0};
    const int outer =
        accept4(door->listener, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}, SOCK_CLOEXEC);
    if (outer < 0) {
        sleep_ms(10); /* we may be out of descriptors */
        return;
    }
    struct carried_connection *visit = g_new0(struct carried_connection, 1);
    visit->login = (struct login){.target = door->target,
                                  .seat = &door->seat,
                                  .outer = outer,
                                  .inner = socket(peer.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    visit->since_ms = monotonic_ms();
    visit->known_size = door->first_size; /* it may be back from before the disk grew */
    visit->is_stranger = true;
    (void)address_from_socket(&peer, &visit->login.peer);
    tune(&visit->login);
    if (visit->login.inner >= 0 && door->visits.length < VISITS_MAX &&
        pthread_create(&visit->thread, NULL, attend, visit) == 0)
        g_queue_push_tail(&door->visits, visit);
    else
        free_visit(visit);
}

static unsigned count_strangers(const struct door *door, const struct address *from)
{
    unsigned count = 0;
    for (const GList *link = door->visits.head; link; link = link->next) {
        const struct carried_connection *visit = link->data;
        count += visit->is_stranger && (!from || address_equal(from, &visit->login.peer));
    }
    return count;
}

/* The oldest of the address that has the most goes, so that no flood keeps the file server out. */
static void thin_out_strangers(const struct door *door)
{
    if (count_strangers(door, NULL) <= STRANGERS_MAX)
        return;
    struct carried_connection *chosen = NULL;
    unsigned most = 0;
    for (const GList *link = door->visits.head; link; link = link->next) {
        struct carried_connection *visit = link->data;
        const unsigned count = visit->is_stranger ? count_strangers(door, &visit->login.peer) : 0;
        if (count > most) {
            most = count;
            chosen = visit;
        }
    }
    if (chosen)
        hang_up(chosen);
}

static void make_round(struct door *door, bool is_last)
{
    for (GList *link = door->visits.head, *next; link; link = next) {
        struct carried_connection *visit = link->data;
        next = link->next;
        if (is_last || (visit->is_stranger && monotonic_ms() > visit->since_ms + STRANGER_LIMIT_MS))
            hang_up(visit);
        if (is_last || visit->has_ended) {
            pthread_join(visit->thread, NULL);
            free_visit(visit);
            g_queue_delete_link(&door->visits, link);
        }
    }
    thin_out_strangers(door);
}

static void *keep_door(void *context)
{
    struct door *door = context;
    struct pollfd knock = {.fd = door->listener, .events = POLLIN};
    while (!door->closing) {
        if (poll(&knock, 1, ROUND_MS) > 0)
            receive_visit(door);
        make_round(door, false);
    }
    make_round(door, true);
    return NULL;
}

struct door *door_new(const struct target *target, struct problem *problem)
{
    const int listener = endpoint_bind(&target->portal);
    const int error = listener < 0 ? listener : listen(listener, SOMAXCONN) ? -errno : 0;
    if (error) {
        if (listener >= 0)
            close(listener);
        problem_set(problem, error, "cannot listen on %s: %s",
                    endpoint_format(&target->portal).text, error_text(error));
        return NULL;
    }
    struct door *door = g_new0(struct door, 1);
    door->target = target;
    door->listener = listener;
    seat_open(&door->seat, target, monotonic_ms());
    return door;
}

/* Our threads live in the private network, and leave signals to the main one. */
int door_open(struct door *door, const struct private_net *net, struct problem *problem)
{
    sigset_t all, before;
    sigfillset(&all);
    door->first_size = door->target->size;
    pthread_sigmask(SIG_BLOCK, &all, &before);
    private_net_enter(net);
    const int error = -pthread_create(&door->porter, NULL, keep_door, door);
    private_net_leave(net);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    door->is_open = !error;
    return error ? problem_set(problem, error, "cannot start a thread: %s", error_text(error)) : 0;
}

void door_free(struct door *door)
{
    if (!door)
        return;
    door->closing = true;
    (void)shutdown(door->listener, SHUT_RDWR);
    if (door->is_open)
        pthread_join(door->porter, NULL);
    close(door->listener);
    seat_close(&door->seat, interrupted());
    g_free(door);
}
