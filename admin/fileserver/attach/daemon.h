/* SPDX-License-Identifier: BSD-3-Clause */
/* Processes that outlive the command that starts them, known by a name in its state. */
#ifndef REDOUBT_ADMIN_FILESERVER_ATTACH_DAEMON_H
#define REDOUBT_ADMIN_FILESERVER_ATTACH_DAEMON_H

#include "admin/fileserver/attach/run_state.h"
#include "common/child.h"

struct daemon {
    const char *name;
    const char *const *argv;
    const char *const *environment; /* may be NULL */
    const char *ready_file;         /* which it creates once it works */
    int extra;                      /* unless 0, its descriptor 3 */
    int orphan_signal;              /* unless 0 it ends with this command, and shares its stderr */
};

/* Waits until it is ready. If it ends first, `problem` quotes what it said. */
int daemon_start(const struct run_state *state, const struct daemon *daemon,
                 struct problem *problem);

/* For a process started some other way. */
int daemon_record(const struct run_state *state, const char *name, pid_t pid,
                  struct problem *problem);

/* For a forked child that is to be one. Closes every descriptor, and sends stderr to the log. */
void daemon_leave_terminal(const struct run_state *state);

bool daemon_runs(const struct run_state *state, const char *name);
bool daemon_has_ended(const struct run_state *state, const char *name); /* without daemon_stop */

/* Sends `signal`, and SIGKILL after `grace_ms`. Leaves alone a process that has reused the pid. */
void daemon_stop(const struct run_state *state, const char *name, int signal, uint64_t grace_ms);

#endif
