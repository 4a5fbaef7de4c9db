/* SPDX-License-Identifier: BSD-3-Clause */
#include "admin/fileserver/relay/export.h"

#include "common/lease_sector.h"
#include "common/psk.h"
#include "common/units.h"

#include <ctype.h>
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#define HANDSHAKE_LIMIT_MS 30000
#define SILENCE_LIMIT_S 30
#define LAST_SECOND_OF_9999 253402300799LL

static void read_token(const char *description, const char *key, char out[EXPORT_TOKEN_MAX + 1])
{
    size_t key_length = strlen(key);
    for (const char *word = description; word; word = strchr(word, ' ')) {
        word += strspn(word, " ");
        if (strncmp(word, key, key_length) != 0 || word[key_length] != '=')
            continue;
        const char *value = word + key_length + 1;
        size_t length = 0;
        while (length < EXPORT_TOKEN_MAX && isalnum((unsigned char)value[length]))
            length++;
        memcpy(out, value, length);
        return;
    }
}

static uint64_t read_number(const char *description, const char *key)
{
    char digits[EXPORT_TOKEN_MAX + 1] = "";
    read_token(description, key, digits);
    return strtoull(digits, NULL, 10);
}

struct export_identity export_identity_parse(const char *description)
{
    struct export_identity identity = {0};
    read_token(description, "volume", identity.volume);
    read_token(description, "kind", identity.kind);
    read_token(description, "id", identity.id);
    read_token(description, "head", identity.head);
    const uint64_t time = read_number(description, "time");
    identity.time = time > LAST_SECOND_OF_9999 ? 0 : (int64_t)time;
    identity.has_lease = read_number(description, "lease") == 1;
    identity.line = read_number(description, "line");
    identity.has_alarm = read_number(description, "alarm") == 1;
    identity.refuses_writes = read_number(description, "nowrites") == 1;
    identity.is_last_clean = read_number(description, "clean") == 1;
    identity.is_before_alarm = identity.is_last_clean || read_number(description, "wasclean") == 1;
    return identity;
}

struct export_identity export_identity_of(struct nbd_handle *nbd)
{
    char *description = nbd_get_export_description(nbd);
    struct export_identity identity = export_identity_parse(description);
    free(description);
    return identity;
}

bool export_identity_equal(const struct export_identity *a, const struct export_identity *b)
{
    return !strcmp(a->volume, b->volume) && !strcmp(a->id, b->id) && !strcmp(a->head, b->head);
}

static int last_error(struct problem *problem)
{
    int error = nbd_get_errno();
    const char *text = nbd_get_error();
    /* libnbd starts with the name of its function. */
    const char *cause = text ? strstr(text, ": ") : NULL;
    return problem_set(problem, error ? -error : -EIO, "%s",
                       cause ? cause + 2 : "the server hung up");
}

/* Runs the handshake until it needs our next word. */
static int settle(struct nbd_handle *nbd, uint64_t limit_ms, struct problem *problem)
{
    uint64_t deadline = monotonic_ms() + (limit_ms ? limit_ms : HANDSHAKE_LIMIT_MS);
    while (nbd_aio_is_connecting(nbd) == 1) {
        if (monotonic_ms() > deadline)
            return problem_set(problem, -ETIMEDOUT, "the server does not answer");
        if (nbd_poll(nbd, 500) < 0 && nbd_get_errno() != EINTR)
            return last_error(problem);
    }
    if (nbd_aio_is_negotiating(nbd) == 1 || nbd_aio_is_ready(nbd) == 1)
        return 0;
    return problem_set(problem, -ECONNRESET, "the server hung up");
}

static int start_handshake(const char *uri, struct nbd_handle **nbd, struct problem *problem)
{
    *nbd = nbd_create();
    if (!*nbd || nbd_set_opt_mode(*nbd, true) || nbd_set_full_info(*nbd, true) ||
        nbd_set_uri_allow_local_file(*nbd, true) || nbd_set_pread_initialize(*nbd, false) ||
        nbd_add_meta_context(*nbd, LIBNBD_CONTEXT_BASE_ALLOCATION) ||
        nbd_aio_connect_uri(*nbd, uri))
        return last_error(problem);
    return 0;
}

static int greet(const struct export_address *address, struct nbd_handle **nbd,
                 struct problem *problem)
{
    struct psk_uri tidy;
    *nbd = NULL;
    int error = psk_uri_open(address->uri, &tidy, problem);
    if (!error)
        error = start_handshake(tidy.text, nbd, problem);
    if (!error)
        error = settle(*nbd, address->handshake_ms, problem);
    psk_uri_close(&tidy);
    return error;
}

/* Otherwise a server that loses power leaves its clients waiting for ever. Harmless if not TCP. */
static void notice_silence(int fd)
{
    const int on = 1, probe_s = SILENCE_LIMIT_S / 3, limit_ms = SILENCE_LIMIT_S * 1000;
    (void)setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &probe_s, sizeof probe_s);
    (void)setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &probe_s, sizeof probe_s);
    (void)setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &limit_ms, sizeof limit_ms);
}

// NOLINTNEXTLINE(readability-non-const-parameter): libnbd fixes the signature
static int keep_error(void *kept, int *error)
{
    *(int *)kept = *error;
    return 1;
}

static int set_name(struct nbd_handle *nbd, const struct export_address *address)
{
    if (address->name && nbd_set_export_name(nbd, address->name))
        return -1;
    if (!address->by_lease)
        return 0;
    char *plain = nbd_get_export_name(nbd), *leased;
    int result = -1;
    if (plain && asprintf(&leased, "%s" LEASE_SUFFIX, plain) >= 0) {
        result = nbd_set_export_name(nbd, leased);
        free(leased);
    }
    free(plain);
    return result;
}

/* `refusal` must outlive the handle, which may report to it as it closes. */
static int choose_export(struct nbd_handle *nbd, const struct export_address *address, int *refusal,
                         struct problem *problem)
{
    if (set_name(nbd, address) ||
        nbd_aio_opt_go(nbd, (nbd_completion_callback){keep_error, refusal, NULL}))
        return last_error(problem);
    int error = settle(nbd, address->handshake_ms, problem);
    if (error || nbd_aio_is_ready(nbd) == 1)
        return error;
    if (*refusal == ENOTSUP)
        return problem_set(problem, -ENOTSUP, "the server requires TLS: use an nbds:// URI");
    return problem_set(problem, -EACCES,
                       "the server refused the export: it does not exist, is not for this address, "
                       "or another host is writing to it. The server's log says which");
}

int export_connect(const struct export_address *address, struct nbd_handle **nbd,
                   struct problem *problem)
{
    int refusal = 0;
    int error = greet(address, nbd, problem);
    if (!error)
        error = choose_export(*nbd, address, &refusal, problem);
    if (error) {
        export_disconnect(*nbd);
        *nbd = NULL;
        return error;
    }
    notice_silence(nbd_aio_get_fd(*nbd));
    return 0;
}

void export_disconnect(struct nbd_handle *nbd)
{
    if (!nbd)
        return;
    if (nbd_aio_is_ready(nbd) == 1)
        (void)nbd_aio_disconnect(nbd, 0);
    else if (nbd_aio_is_negotiating(nbd) == 1)
        (void)nbd_aio_opt_abort(nbd);
    nbd_close(nbd);
}

int export_list(const char *uri, nbd_list_callback each, struct problem *problem)
{
    struct nbd_handle *nbd;
    int refusal = 0;
    int error = greet(&(struct export_address){.uri = uri}, &nbd, problem);
    if (!error &&
        nbd_aio_opt_list(nbd, each, (nbd_completion_callback){keep_error, &refusal, NULL}))
        error = last_error(problem);
    if (!error)
        error = settle(nbd, 0, problem);
    if (!error && refusal)
        error = problem_set(problem, -refusal, "the server does not list its exports");
    export_disconnect(nbd);
    return error;
}
