/* SPDX-License-Identifier: BSD-3-Clause */
#include "nbdkit/access.h"

#include "common/address.h"
#include "common/name.h"
#include "common/psk.h"
#include "nbdkit/sockets.h"
#include "nbdkit/volumes.h"

#include <nbdkit-plugin.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* Longer than an attachment tries to reconnect, so that a host loses its place only once gone. */
#define SILENCE_BEFORE_PROBES_S 840
#define PROBE_INTERVAL_S 10
#define PROBES 6

struct rule {
    struct rule *next;
    bool shares; /* else it admits `clients` */
    struct address_range clients;
    char volume[]; /* empty for the whole server */
};

struct nbd_peer {
    bool remote; /* else on a Unix socket */
    struct address address;
    struct sockaddr_storage socket;
};

/* A connection that can write. */
struct access_ticket {
    struct access_ticket *next;
    struct nbd_peer peer;
    char export_name[];
};

static struct rule *rules; /* constant once serving */
static bool clones_over_network;
static char *psk_file;
static _Thread_local bool over_tls;
static pthread_mutex_t writers_lock = PTHREAD_MUTEX_INITIALIZER;
static struct access_ticket *writers;

static int add_rule(const char *volume, size_t length, const struct address_range *clients)
{
    struct rule *rule = calloc(1, sizeof *rule + length + 1);
    if (!rule) {
        nbdkit_error("out of memory");
        return -1;
    }
    memcpy(rule->volume, volume, length);
    rule->shares = !clients;
    if (clients)
        rule->clients = *clients;
    rule->next = rules;
    rules = rule;
    return 1;
}

static int add_client(const char *value)
{
    const char *equals = strrchr(value, '=');
    struct address_range clients;
    const char *wrong = address_range_parse(equals ? equals + 1 : value, &clients);
    if (equals == value)
        wrong = "the name of a volume is missing";
    if (wrong) {
        nbdkit_error("client=%s: %s", value, wrong);
        return -1;
    }
    return add_rule(value, equals ? (size_t)(equals - value) : 0, &clients);
}

int access_config(const char *key, const char *value)
{
    if (!strcmp(key, "client"))
        return add_client(value);
    if (!strcmp(key, "shared"))
        return add_rule(value, strlen(value), NULL);
    if (!strcmp(key, "tls-psk")) {
        free(psk_file);
        psk_file = nbdkit_realpath(value);
        return psk_file ? 1 : -1;
    }
    if (strcmp(key, "offer-clones") != 0)
        return 0;
    int offered = nbdkit_parse_bool(value);
    clones_over_network = offered > 0;
    return offered < 0 ? -1 : 1;
}

void access_unload(void)
{
    while (rules) {
        struct rule *next = rules->next;
        free(rules);
        rules = next;
    }
    free(psk_file);
}

/* A peer that cannot be identified is remote, at an address that no host has. */
static struct nbd_peer current_peer(void)
{
    struct nbd_peer peer = {.remote = true};
    socklen_t length = sizeof peer.socket;
    if (nbdkit_peer_name((struct sockaddr *)&peer.socket, &length) == 0) {
        peer.remote = peer.socket.ss_family != AF_UNIX;
        (void)address_from_socket(&peer.socket, &peer.address);
    }
    return peer;
}

/* In any spelling of its accents, unless that spelling is another volume's own. */
static bool names_volume(const struct rule *rule, const char *volume)
{
    if (!strcmp(rule->volume, volume))
        return true;
    const char *meant =
        name_among(&volume, 1, rule->volume) ? volumes_spelling(rule->volume) : NULL;
    return meant && !strcmp(meant, volume);
}

static bool rules_admit(const struct nbd_peer *peer, const char *volume)
{
    bool limited = false;
    for (const struct rule *rule = rules; rule && peer->remote; rule = rule->next) {
        if (rule->shares || !names_volume(rule, volume))
            continue;
        if (address_range_holds(&rule->clients, &peer->address))
            return true;
        limited = true;
    }
    return !limited;
}

static bool has_own_rule(const char *volume)
{
    for (const struct rule *rule = rules; rule; rule = rule->next)
        if (!rule->shares && names_volume(rule, volume))
            return true;
    return false;
}

/* nbdkit reads the file for each handshake, so a key that is added to it counts at once. */
static bool has_one_key(void)
{
    static atomic_bool told;
    struct psk_summary summary;
    struct problem problem = {"clients may have different keys or certificates"};
    if (psk_file && psk_check_for_server(psk_file, &summary, &problem) == 0 && summary.keys == 1) {
        told = false;
        return true;
    }
    if (!atomic_exchange(&told, true))
        nbdkit_error("%s, so only volumes with a rule of their own are offered: give `serve` "
                     "--allow VOLUME=ADDRESS, or the plugin client=VOLUME=ADDRESS%s",
                     problem.text, psk_file ? "" : " or, for a single key, tls-psk=FILE");
    return false;
}

/* nbdkit does not say whose key a client used, so without rules each would open all volumes. */
static bool would_mix_keys(const struct nbd_peer *peer, const char *volume)
{
    return peer->remote && !volumes_default() && over_tls && !has_own_rule(volume) &&
           !has_one_key();
}

static bool may_see(const struct nbd_peer *peer, const char *volume)
{
    return rules_admit(peer, "") && rules_admit(peer, volume) && !would_mix_keys(peer, volume);
}

int access_check_rules(void)
{
    for (const struct rule *rule = rules; rule; rule = rule->next) {
        if ((rule->shares || *rule->volume) && !volumes_spelling(rule->volume)) {
            nbdkit_error("%s=: no volume \"%s\" is served here: give its file name without .rdbt",
                         rule->shares ? "shared" : "client", rule->volume);
            return -1;
        }
    }
    return 0;
}

bool access_is_shared(const char *volume)
{
    for (const struct rule *rule = rules; rule; rule = rule->next)
        if (rule->shares && names_volume(rule, volume))
            return true;
    return false;
}

int access_preconnect(int readonly)
{
    (void)readonly;
    struct nbd_peer peer = current_peer();
    if (rules_admit(&peer, ""))
        return 0;
    nbdkit_error("refused %s: it is not among the allowed addresses",
                 address_format(&peer.address).text);
    return -1;
}

void access_note_tls(bool is_tls)
{
    over_tls = is_tls;
}

bool access_may_see(const char *volume)
{
    struct nbd_peer peer = current_peer();
    return may_see(&peer, volume);
}

void access_log_if_barred(const char *volume)
{
    struct nbd_peer peer = current_peer();
    if (!rules_admit(&peer, volume))
        nbdkit_error("refused %s: it is not among the addresses allowed for %s",
                     address_format(&peer.address).text, volume);
}

bool access_offers_clones(void)
{
    return clones_over_network || !current_peer().remote;
}

static void set_tcp_option(int fd, int option, int value)
{
    (void)setsockopt(fd, IPPROTO_TCP, option, &value, sizeof value);
}

/*
 * A host that loses power never closes its connections, and would stay the writer for ever. nbdkit
 * neither turns keep-alive on nor tells plugins the socket, so it is found by its peer.
 */
static void keep_alive_if_to(int fd, void *peer_socket)
{
    struct sockaddr_storage other;
    socklen_t length = sizeof other;
    if (getpeername(fd, (struct sockaddr *)&other, &length) ||
        memcmp(&other, peer_socket, length) != 0)
        return;
    const int on = 1;
    set_tcp_option(fd, TCP_KEEPIDLE, SILENCE_BEFORE_PROBES_S);
    set_tcp_option(fd, TCP_KEEPINTVL, PROBE_INTERVAL_S);
    set_tcp_option(fd, TCP_KEEPCNT, PROBES);
    (void)setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
}

static const struct access_ticket *rival_of(const struct access_ticket *writer)
{
    for (const struct access_ticket *other = writers; other; other = other->next)
        if (!strcmp(other->export_name, writer->export_name) &&
            !address_equal(&other->peer.address, &writer->peer.address))
            return other;
    return NULL;
}

static int enter_as_writer(const struct nbd_peer *peer, const char *export_name,
                           struct access_ticket **ticket)
{
    size_t length = strlen(export_name) + 1;
    struct access_ticket *writer = calloc(1, sizeof *writer + length);
    if (!writer) {
        nbdkit_error("out of memory");
        return -1;
    }
    writer->peer = *peer;
    memcpy(writer->export_name, export_name, length);

    pthread_mutex_lock(&writers_lock);
    const struct access_ticket *rival = rival_of(writer);
    if (rival) {
        nbdkit_error("refused %s: %s is writing to %s, and a filesystem does not survive two "
                     "writers. Detach it there, or restart the server if that host is gone",
                     address_format(&peer->address).text, address_format(&rival->peer.address).text,
                     export_name);
        free(writer);
    } else {
        writer->next = writers;
        writers = *ticket = writer;
    }
    pthread_mutex_unlock(&writers_lock);
    return rival ? -1 : 0;
}

int access_enter(const char *volume, const char *export_name, bool writable,
                 struct access_ticket **ticket)
{
    *ticket = NULL;
    struct nbd_peer peer = current_peer();
    if (!may_see(&peer, volume)) {
        nbdkit_error("refused %s: it is not among the addresses allowed for %s",
                     address_format(&peer.address).text, volume);
        return -1;
    }
    if (peer.remote)
        sockets_search(keep_alive_if_to, &peer.socket);
    if (!writable || access_is_shared(volume))
        return 0;
    /* The default export is the volume under another name. */
    return enter_as_writer(&peer, *export_name ? export_name : volume, ticket);
}

void access_leave(struct access_ticket *ticket)
{
    if (!ticket)
        return;
    pthread_mutex_lock(&writers_lock);
    struct access_ticket **link = &writers;
    while (*link != ticket)
        link = &(*link)->next;
    *link = ticket->next;
    pthread_mutex_unlock(&writers_lock);
    free(ticket);
}
