/* SPDX-License-Identifier: BSD-3-Clause */
/* Export names and connections: office, its snapshots office@NAME and its clones office+NAME. */
#ifndef REDOUBT_NBDKIT_EXPORTS_H
#define REDOUBT_NBDKIT_EXPORTS_H

#include "nbdkit/client_memory.h"
#include "nbdkit/leases.h"
#include "nbdkit/nbdkit_api.h"
#include "volume/open_volume.h"

#include <stdatomic.h>

#define EXPORT_DESCRIPTION_BYTES 160

/* A connection, bound for its life to the version that its name stood for when it opened. */
struct nbd_connection {
    struct open_volume *opened;
    struct volume_client client;
    enum version_kind kind;
    uint64_t size; /* as the client sees it, with the lease sector if there is one */
    struct lease_user lease;
    struct client_memory *_Atomic shared; /* set at most once */
    char description[EXPORT_DESCRIPTION_BYTES];
    struct access_ticket *ticket;
    atomic_int logged_error; /* so that a client that retries does not flood the log */
};

int exports_list(int readonly, int is_tls, struct nbdkit_exports *exports);
const char *exports_default(int readonly, int is_tls);
void *exports_open(int readonly);
void exports_close(void *connection);

#endif
