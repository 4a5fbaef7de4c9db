/* SPDX-License-Identifier: BSD-3-Clause */
/* An export brought to this host: the relay's socket, and on request a FUSE file on top of it. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_BRIDGE_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_BRIDGE_H

#include "admin/cli/command.h"
#include "admin/fileserver/attach/run_state.h"
#include "admin/fileserver/relay/board.h"
#include "admin/fileserver/relay/export.h"

struct bridge_plan {
    const char *uri;
    const char *export_name; /* NULL for that of the URI */
    uint64_t patience_ms;
    bool overlay;    /* makes a read-only export take writes, which are thrown away */
    bool light;      /* seldom used: few connections and threads */
    bool supervised; /* its processes end with this one */
};

/* Side by side, since an nbdkit may take one request at a time from each. */
#define BRIDGE_CONNECTIONS 8

/* What the export turned out to be. */
struct bridge {
    struct export_identity identity;
    uint64_t size;
    bool read_only;
};

extern const struct command_option bridge_options[];

/* Checks the URI operand and bridge_options. `uri` gets it with absolute paths, to be freed. */
int bridge_plan_from(struct invocation *invocation, char **uri, struct bridge_plan *plan);

/* Refuses a writable export that this host already uses. After a failure, call bridge_stop. */
int bridge_start(const struct run_state *state, const struct bridge_plan *plan,
                 struct bridge *bridge, struct problem *problem);
int bridge_start_file(const struct run_state *state, const struct bridge_plan *plan,
                      struct problem *problem);

char *bridge_socket(const struct run_state *state);
char *bridge_file(const struct run_state *state);

/* What bridge_start was given and found. Empty or false if it did not get that far. */
char *bridge_uri(const struct run_state *state);
struct export_identity bridge_identity(const struct run_state *state);
bool bridge_is_writable(const struct run_state *state);

/* Whether the relay and the file's process both still run. */
bool bridge_file_works(const struct run_state *state);

/* Have the relay give up rather than wait, so that nothing above it hangs. The last sets both. */
void bridge_skip_outage(const struct run_state *state, bool skip);
void bridge_skip_full(const struct run_state *state, bool skip);
void bridge_set_impatient(const struct run_state *state, bool impatient);

struct board *bridge_board(const struct run_state *state, struct problem *problem);

/* The board at one moment. Still known after bridge_stop. */
struct bridge_status {
    uint64_t writer, room_bytes;
    enum loss_cause loss;
    bool waits_for_room, alarm, gave_up, closed;
};

struct bridge_status bridge_status(const struct run_state *state);

/* Flushes and ends whatever runs. -EBUSY if the file is still in use, unless `force`. */
int bridge_stop(const struct run_state *state, bool force, struct problem *problem);

#endif
