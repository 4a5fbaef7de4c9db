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

#define ADMISSION_CONFIG_HELP                                                                      \
    "client=[VOLUME=]ADDRESS[/BITS] Admit only these addresses; may be repeated.\n"                \
    "tls-psk=FILE                  As nbdkit's --tls-psk; if one key, it opens all volumes.\n"     \
    "shared=VOLUME                 Let several hosts write to VOLUME at once.\n"                   \
    "offer-clones=true             Offer clones over the network too.\n"

/* 1 if the parameter was one of these, 0 if not, -1 after reporting an error. */
int admission_config(const char *key, const char *value);
/* After volumes_find: a rule with a misspelt name would leave the volume open. 0, or -1. */
int admission_check_rules(void);
void admission_unload(void);
bool admission_is_shared(const char *volume);

/* The rest concern the connection of the calling thread. `volume` has no '@' or '+' part. */
int admission_preconnect(int readonly); /* the callback of that name */
/* Before listing or opening. nbdkit_is_tls does not work while exports are listed. */
void admission_note_tls(bool is_tls);
bool admission_may_see(const char *volume);
bool admission_offers_clones(void);

struct admission;

/* 0, or -1 after reporting why not. The ticket, which may be NULL, is for admission_leave. */
int admission_enter(const char *volume, const char *export_name, bool writable,
                    struct admission **ticket);
void admission_leave(struct admission *ticket);

#endif
