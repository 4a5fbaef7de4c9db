/* SPDX-License-Identifier: BSD-3-Clause */
/* Reaches an NBD export within a time limit, and reads what a Redoubt server says about it. */
#ifndef REDOUBT_ADMIN_FILESERVER_RELAY_EXPORT_H
#define REDOUBT_ADMIN_FILESERVER_RELAY_EXPORT_H

#include "common/problem.h"

#include <libnbd.h>
#include <stdbool.h>
#include <stdint.h>

#define EXPORT_TOKEN_MAX 64

/* From an export's description. Each is letters and digits, and empty if the server gave none. */
struct export_identity {
    char volume[EXPORT_TOKEN_MAX + 1];
    char kind[EXPORT_TOKEN_MAX + 1]; /* volume, clone or snapshot */
    char id[EXPORT_TOKEN_MAX + 1];   /* of a clone or snapshot */
    char head[EXPORT_TOKEN_MAX + 1]; /* changes at a rollback */
    int64_t time;                    /* of a snapshot, in seconds since 1970; else 0 */
    bool has_lease;

    /* Only in a list of exports. */
    uint64_t line;        /* ascends along the snapshots that the volume grew from; else 0 */
    bool has_alarm;       /* of a volume */
    bool refuses_writes;  /* until that ends */
    bool is_last_clean;   /* of a snapshot, while an alarm stands */
    bool is_before_alarm; /* that one, or what it was for the alarm that ended last */
};

struct export_identity export_identity_parse(const char *description); /* takes NULL */
struct export_identity export_identity_of(struct nbd_handle *nbd);
bool export_identity_equal(const struct export_identity *a, const struct export_identity *b);

struct export_address {
    const char *uri;
    const char *name;      /* of another export on that server; NULL for that of the URI */
    bool by_lease;         /* with its lease sector */
    uint64_t handshake_ms; /* the limit for each of its two steps; 0 for the usual */
};

int export_connect(const struct export_address *address, struct nbd_handle **nbd,
                   struct problem *problem);
void export_disconnect(struct nbd_handle *nbd); /* takes NULL; never waits */

/* Calls `each` for every export that the server of `uri` lists. */
int export_list(const char *uri, nbd_list_callback each, struct problem *problem);

#endif
