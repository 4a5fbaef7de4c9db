/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who may connect to what: the addresses that the server or a volume is limited to, and one writing
 * host at a time. A peer on a Unix socket counts as this host, and no address rule applies to it.
 *
 * nbdkit's ip filter would do for the server as a whole, but Debian 12's cannot parse an address.
 */
#ifndef REDOUBT_NBDKIT_ACCESS_H
#define REDOUBT_NBDKIT_ACCESS_H

#include <stdbool.h>

#define ACCESS_CONFIG_HELP                                                                         \
    "client=[VOLUME=]ADDRESS[/BITS] Admit only these addresses; may be repeated.\n"                \
    "tls-psk=FILE                  As nbdkit's --tls-psk; if one key, it opens all volumes.\n"     \
    "shared=VOLUME                 Let several hosts write to VOLUME at once.\n"                   \
    "offer-clones=true             Offer clones over the network too.\n"

/* 1 if the parameter was one of these, 0 if not, -1 after reporting an error. */
int access_config(const char *key, const char *value);
/* After volumes_find: a rule with a misspelt name would leave the volume open. 0, or -1. */
int access_check_rules(void);
void access_unload(void);
bool access_is_shared(const char *volume);

/* The rest concern the connection of the calling thread. `volume` has no '@' or '+' part. */
int access_preconnect(int readonly); /* the callback of that name */
/* Before listing or opening. nbdkit_is_tls does not work while exports are listed. */
void access_note_tls(bool is_tls);
bool access_may_see(const char *volume);
bool access_offers_clones(void);

struct access_ticket;

/* 0, or -1 after reporting why not. The ticket, which may be NULL, is for access_leave. */
int access_enter(const char *volume, const char *export_name, bool writable,
                 struct access_ticket **ticket);
void access_leave(struct access_ticket *ticket);

/* In a line without any of the client's own text, for fail2ban. */
void access_log_if_barred(const char *volume);

#endif
