/* SPDX-License-Identifier: BSD-3-Clause */
/* Who made a change: a client of Samba, or a process on the file server. */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_ACTOR_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_ACTOR_H

#include <arpa/inet.h>
#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#define ACCOUNT_BYTES 64

/* What is not known is empty. */
struct actor {
    char account[ACCOUNT_BYTES];    /* also empty if several share one connection */
    char address[INET6_ADDRSTRLEN]; /* only of a client */
    char program[16];               /* only of a process */
};

/* As Samba spells it. False, leaving `address` alone, if `text` is no IP address. */
bool address_normalise(const char *text, char address[INET6_ADDRSTRLEN]);

bool actor_equal(const struct actor *a, const struct actor *b);

/* Puts a copy of its address into the set, if it is a client with that account. */
void actor_add_address(const struct actor *actor, const char *account, GHashTable *addresses);

/* "SMB user ann at 192.0.2.7", printable, to be freed. */
char *actor_describe(const struct actor *actor);

/* An object with account, address and program, each of which may be null. */
json_t *actor_to_json(const struct actor *actor);
struct actor actor_from_json(const json_t *object);

#endif
