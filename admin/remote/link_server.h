/* SPDX-License-Identifier: BSD-3-Clause */
/* The answering end of a link: what `redoubt remote` runs. It trusts nothing that comes in. */
#ifndef REDOUBT_ADMIN_REMOTE_LINK_SERVER_H
#define REDOUBT_ADMIN_REMOTE_LINK_SERVER_H

#include "admin/remote/role_filter.h"

struct link_server_options {
    int input, output;
    const char *path;
    enum role role; /* never the admin */
    struct terms terms;
    uint64_t timeout_ms; /* for a stall within a request; between them it waits for ever */
    bool stay;           /* after a goodbye, wait for the next caller */
    bool (*interrupted)(void);
};

/* Answers requests until the caller leaves or the link closes. Never has a volume's key. */
int link_serve(const struct link_server_options *options, struct problem *problem);

#endif
