/* SPDX-License-Identifier: BSD-3-Clause */
/* An export brought to this host by a relay, as a FUSE file or as a socket for the nbd driver. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_BRIDGE_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_BRIDGE_H

#include "admin/cli/command.h"
#include "admin/fileserver/attach/run_state.h"
#include "admin/fileserver/relay/board.h"
#include "admin/fileserver/relay/export.h"

struct bridge_plan {
    const char *uri;
    uint64_t patience_ms;
    bool as_socket;
    bool checks_blank;
    bool overlay;    /* makes a read-only export take writes, which are thrown away */
    bool supervised; /* its relay, which must be for a file, ends with this process */
};

/* What the export turned out to be. */
struct bridge {
    struct export_identity identity;
    uint64_t size;
    bool read_only;
    bool blank; /* if that was checked */
};

extern const struct command_option bridge_options[];

/* Checks the URI operand and bridge_options. `uri` gets it with absolute paths, to be freed. */
int bridge_plan_from(struct invocation *invocation, char **uri, struct bridge_plan *plan);

/* Refuses a writable export that this host already uses. After a failure, call bridge_stop. */
int bridge_start(const struct run_state *state, const struct bridge_plan *plan,
                 struct bridge *bridge, struct problem *problem);

/* Instead, a relay for any number of that server's snapshots. */
int bridge_start_for_snapshots(const struct run_state *state, const struct bridge_plan *plan,
                               struct problem *problem);
/* Returns a descriptor of one's file, which has an overlay and lasts until it is closed. */
int bridge_open_snapshot(const struct run_state *state, const char *export_name,
                         struct problem *problem);

char *bridge_socket(const struct run_state *state);
char *bridge_file(const struct run_state *state);

/* What bridge_start was given and found. Empty or false if it did not get that far. */
char *bridge_uri(const struct run_state *state);
struct export_identity bridge_identity(const struct run_state *state);
bool bridge_is_writable(const struct run_state *state);

bool bridge_relay_runs(const struct run_state *state);

/* Have the relay give up rather than wait, so that nothing above it hangs. The last sets both. */
void bridge_skip_outage(const struct run_state *state, bool skip);
void bridge_skip_full(const struct run_state *state, bool skip);
void bridge_set_impatient(const struct run_state *state, bool impatient);

struct board *bridge_board(const struct run_state *state, struct problem *problem);

/* The board at one moment. Still known after bridge_stop. */
struct bridge_status {
    uint64_t writer, room_bytes;
    uint64_t size; /* rises when the volume grows; then opening bridge_file shows that too */
    enum loss_cause loss;
    bool waits_for_room, waits_for_server, alarm, gave_up, closed;
};

struct bridge_status bridge_status(const struct run_state *state);

/* Flushes and ends whatever runs. -EBUSY if the file is still in use, unless `force`. */
int bridge_stop(const struct run_state *state, bool force, struct problem *problem);

#endif
