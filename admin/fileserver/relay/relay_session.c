/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/relay/relay_session.h"

#include "common/bytes.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

static struct export_traits traits_of(struct nbd_handle *nbd)
{
    return (struct export_traits){
        .identity = export_identity_of(nbd),
        .size = (uint64_t)nbd_get_size(nbd),
        .writable = nbd_is_read_only(nbd) == 0,
        .can_trim = nbd_can_trim(nbd) == 1,
        .can_zero = nbd_can_zero(nbd) == 1,
        .can_fua = nbd_can_fua(nbd) == 1,
        .can_multi_conn = nbd_can_multi_conn(nbd) == 1,
    };
}

static int refuse(enum loss_cause cause, enum loss_cause *final, struct problem *problem)
{
    *final = cause;
    return problem_set(problem, -ESTALE, "%s", loss_cause_text(cause));
}

static int claim(struct nbd_handle *nbd, const struct board *board,
                 const struct lease_message *message, enum loss_cause *final,
                 struct problem *problem)
{
    struct lease_report report;
    int error = lease_send(nbd, message, 0, board);
    if (!error)
        error = lease_ask(nbd, &report, board);
    if (error == -EPROTO || (!error && report.standing == LEASE_UNCLAIMED))
        return problem_set(problem, -EPROTO,
                           "the lease does not get through to the volume. Serve it without nbdkit "
                           "filters that cache or move data");
    if (error)
        return problem_set(problem, error, "cannot claim the lease: %s", error_text(error));
    if (report.standing == LEASE_HELD)
        return 0;
    return refuse(report.standing == LEASE_OLDER_COPY ? LOSS_OLDER_COPY : LOSS_OTHER_WRITER, final,
                  problem);
}

/* Whoever gets our plaintext through a local socket learns nothing more from the buffers. */
static bool find_local_user(struct nbd_handle *nbd, uid_t *user)
{
    struct ucred peer = {0};
    (void)getsockopt(nbd_aio_get_fd(nbd), SOL_SOCKET, SO_PEERCRED, &peer,
                     &(socklen_t){sizeof peer});
    *user = peer.uid;
    return peer.pid > 0 && nbd_get_tls_negotiated(nbd) == 0;
}

/* If the server declines, all goes through the sockets. The next request finds a broken one. */
static bool offer_buffers(const struct relay_session *session, struct nbd_handle *const *all)
{
    const struct lease_message offer = {
        .verb = LEASE_MAP, .writer = session->writer, .segment = buffers_segment(session->buffers)};
    uid_t user;
    if (!session->writer || !find_local_user(all[0], &user))
        return false;
    bool mapped = buffers_grant(session->buffers, user);
    for (unsigned i = 0; mapped && i < session->wanted; i++)
        mapped = lease_send(all[i], &offer, 0, session->board) == 0;
    (void)buffers_grant(session->buffers, geteuid());
    return mapped;
}

static int connect_all(struct relay_session *session, enum lease_verb verb, uint64_t flushed,
                       enum loss_cause *final, struct problem *problem)
{
    struct lease_message message = {
        .verb = verb, .writer = session->writer, .session = ++session->number, .mark = flushed};
    const uint64_t size = session->traits.size + (session->writer ? LEASE_SECTOR_BYTES : 0);
    for (; session->idle_count < session->wanted; message.verb = LEASE_RESUME) {
        struct nbd_handle *nbd;
        int error = export_connect(&session->address, &nbd, problem);
        if (error)
            return error;
        session->idle[session->idle_count++] = nbd;
        const struct export_traits now = traits_of(nbd);
        if (!export_identity_equal(&now.identity, &session->traits.identity))
            return refuse(LOSS_REPLACED, final, problem);
        if (now.size < size) /* a volume only grows */
            return refuse(LOSS_OLDER_COPY, final, problem);
        if (session->writer && (error = claim(nbd, session->board, &message, final, problem)))
            return error;
    }
    session->shares_buffers = offer_buffers(session, session->idle);
    return 0;
}

static int learn_traits(struct relay_session *session, struct problem *problem)
{
    struct nbd_handle *nbd;
    const int error = export_connect(&session->address, &nbd, problem);
    if (error)
        return error;
    session->traits = traits_of(nbd);
    const bool safe = !session->traits.writable || nbd_can_flush(nbd) == 1;
    export_disconnect(nbd);
    return safe ? 0 : problem_set(problem, -ENOTSUP, "the server cannot flush, so no data is safe");
}

int relay_session_begin(struct relay_session *session, struct problem *problem)
{
    const int error = learn_traits(session, problem);
    if (error)
        return error;
    if (!session->traits.can_multi_conn)
        session->wanted = 1;
    session->address.by_lease = session->traits.identity.has_lease;
    while (session->address.by_lease && !session->writer)
        if (getrandom(&session->writer, sizeof session->writer, 0) < 0)
            return problem_set(problem, -errno, "no random numbers: %s", error_text(-errno));
    enum loss_cause final;
    return connect_all(session, LEASE_BEGIN, 0, &final, problem);
}

bool relay_session_can_resume(const struct relay_session *session)
{
    return session->writer || strcmp(session->traits.identity.kind, "snapshot") == 0;
}

int relay_session_resume(struct relay_session *session, uint64_t flushed, enum loss_cause *final,
                         struct problem *problem)
{
    relay_session_end(session);
    return connect_all(session, LEASE_RESUME, flushed, final, problem);
}

int successors_connect(const struct relay_session *session, struct successors *next,
                       struct problem *problem)
{
    next->size = UINT64_MAX;
    while (next->count < session->wanted) {
        struct nbd_handle *nbd;
        const int error = export_connect(&session->address, &nbd, problem);
        if (error)
            return error;
        next->list[next->count++] = nbd;
        const struct export_traits now = traits_of(nbd);
        /* It may grow again meanwhile, and no request may reach any connection's lease sector. */
        next->size = min_u64(next->size, excess(now.size, LEASE_SECTOR_BYTES));
        if (!export_identity_equal(&now.identity, &session->traits.identity) ||
            next->size <= session->traits.size)
            return problem_set(problem, -ESTALE, "its address now leads to another disk");
    }
    return 0;
}

int successors_take_over(struct relay_session *session, struct successors *next, uint64_t flushed,
                         struct problem *problem)
{
    const struct lease_message message = {.verb = LEASE_RESUME,
                                          .writer = session->writer,
                                          .session = session->number,
                                          .mark = flushed};
    enum loss_cause final;
    for (unsigned i = 0; i < next->count; i++) {
        const int error = claim(next->list[i], session->board, &message, &final, problem);
        if (error)
            return error;
    }
    const bool shares_buffers = offer_buffers(session, next->list);
    /* If an old one still works, the new ones lead to the process that has our unflushed writes. */
    struct lease_report report;
    if (lease_ask(session->idle[0], &report, session->board) || report.standing != LEASE_HELD)
        return problem_set(problem, -ENOTCONN, "the server went away meanwhile");
    for (unsigned i = 0; i < next->count; i++) {
        struct nbd_handle *old = session->idle[i];
        session->idle[i] = next->list[i];
        next->list[i] = old;
    }
    session->shares_buffers = shares_buffers;
    session->traits.size = next->size;
    return 0;
}

void successors_disconnect(struct successors *next)
{
    while (next->count)
        export_disconnect(next->list[--next->count]);
}

void relay_session_end(struct relay_session *session)
{
    while (session->idle_count)
        export_disconnect(session->idle[--session->idle_count]);
}

int relay_session_send(const struct relay_session *session, struct nbd_handle *nbd,
                       const struct nbd_request *request, uint64_t mark)
{
    const void *data = request_data(request);
    struct lease_message message = {.writer = session->writer};
    if (request->kind == REQUEST_FLUSH && session->writer) {
        message.verb = LEASE_FLUSH;
        message.mark = mark;
    } else if (session->shares_buffers && request->length >= RELAY_SHARED_BYTES_MIN &&
               buffers_contain(session->buffers, data)) {
        message.verb = request->kind == REQUEST_READ ? LEASE_READ : LEASE_WRITE;
        message.offset = request->offset;
        message.length = request->length;
        message.position = buffers_position(session->buffers, data);
    } else {
        return request_send(nbd, request, session->board);
    }
    return lease_send(nbd, &message, request->flags, session->board);
}
