/* SPDX-License-Identifier: BSD-3-Clause */
/* The programs that setup has do its work: systemctl, the system's tools, and `redoubt` itself. */
#ifndef REDOUBT_ADMIN_SETUP_HOST_PROGRAMS_H
#define REDOUBT_ADMIN_SETUP_HOST_PROGRAMS_H

#include "admin/setup/steps.h"

#include <jansson.h>

#define SERVER_UNIT "redoubt"
#define SNAPSHOTTER_UNIT "redoubt-snapshotter"
#define ATTACH_UNIT "redoubt-attach"
#define SHARE_UNIT "redoubt-share"
#define GUARD_UNIT "redoubt-guard"
#define ISCSI_UNIT "redoubt-iscsi"

#define SERVER_SSH_FOLDER STATE_FOLDER "/.ssh"

/* What goes before a command to run it as the server's account, away from root's terminal. */
#define AS_SERVER                                                                                  \
    "setsid", "--wait", "setpriv", "--reuid", SERVER_ACCOUNT, "--regid", SERVER_ACCOUNT,           \
        "--init-groups", "--"

/* An exit status other than 0 is -EIO. `output` may be NULL, and is also set then. */
int run_program(struct setup *setup, const char *const *argv, const char **output,
                struct problem *problem);
/* What the program said, without child_run's words before that. */
const char *reason_in(const struct problem *problem);
int need_program(const char *program, const char *package, struct problem *problem);

int make_server_ssh_folder(struct setup *setup, struct problem *problem);
/* Makes a key without a passphrase unless there is one, and gives its public line. */
int ssh_key_make(struct setup *setup, const char *path, bool as_server, const char **public_key,
                 struct problem *problem);

/* An operation that needs no key, on a volume that may be served. NULL after a failure. */
json_t *ask_volume(const char *path, const char *operation, struct problem *problem);

/* `unit` is one of the names above, and stands for the instance of this volume. */
const char *unit_instance(struct setup *setup, const char *unit);
bool unit_is_active(struct setup *setup, const char *unit);
bool unit_is_enabled(struct setup *setup, const char *unit);

/* Call it before changing what the unit reads at its start. */
int unit_outdate(struct setup *setup, const char *unit, struct problem *problem);

/* The two halves of a step that has a unit enabled, running and up to date. */
enum step_state unit_look(struct setup *setup, const char *unit, const char *purpose,
                          const char **what);
int unit_bring_up(struct setup *setup, const char *unit, struct problem *problem);

/* Whether the unit has that addition to its shipped file, and giving it one. */
bool unit_has_addition(struct setup *setup, const char *unit, const char *title, const char *text);
int unit_add(struct setup *setup, const char *unit, const char *title, const char *text,
             struct problem *problem);

#endif
