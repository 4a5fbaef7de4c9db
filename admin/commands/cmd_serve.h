/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of `redoubt serve`, which runs nbdkit as its child and stays to watch over it. */
#ifndef REDOUBT_ADMIN_COMMANDS_CMD_SERVE_H
#define REDOUBT_ADMIN_COMMANDS_CMD_SERVE_H

#include "admin/cli/command.h"
#include "common/child.h"

struct serve_plan {
    const char *path; /* of the volume or the directory, absolute */
    bool directory;
    struct words volumes; /* the path of each */
    struct words exports; /* and its export name */
    struct words bound;   /* those that get their key from a binding */

    struct words server_arguments; /* nbdkit's own, which come before the plugin */
    struct words plugin_arguments; /* KEY=VALUE, for the plugin and filters */

    /* Where it listens: one of these. A stale socket is removed before the start, and ours after.
     */
    char *unix_socket;
    char *network_uri; /* up to the export name: nbd://HOST:PORT */
    char *psk_file;    /* absolute; NULL unless clients need a copy of it */
    bool certificates; /* clients need one */

    void *policy; /* belongs to the serve_policy functions */
};

/* The URI of an export, to be freed. */
char *serve_uri(const struct serve_plan *plan, const char *export_name);

/* Those of these that return an int return an exit status, having printed why if it is not 0. */

/* serve_socket.c. Picks the default Unix socket if need be, and clears a stale one away. */
int serve_socket_prepare(struct serve_plan *plan);
void serve_socket_remove(const struct serve_plan *plan);

/* serve_key.c. Loading comes once nbdkit is ready. */
int serve_key_plan(struct invocation *invocation, struct serve_plan *plan);
void serve_key_load(const struct serve_plan *plan);

/* serve_network.c. Planning sets `network_uri`, or `unix_socket`, or neither for the default. */
extern const struct command_option serve_network_options[];
int serve_network_plan(struct invocation *invocation, struct serve_plan *plan);
void serve_network_ready(const struct serve_plan *plan); /* clients can connect now */

/* serve_policy.c. Stopping comes before nbdkit's, and follows every plan that succeeded. */
extern const struct command_option serve_policy_options[];
int serve_policy_plan(struct invocation *invocation, struct serve_plan *plan);
int serve_policy_start(struct invocation *invocation, struct serve_plan *plan);
void serve_policy_stop(struct serve_plan *plan);

#endif
