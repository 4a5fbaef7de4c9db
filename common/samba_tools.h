/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs Samba's tools. `configuration` is the path of smb.conf, or NULL for the system's. */
#ifndef REDOUBT_COMMON_SAMBA_TOOLS_H
#define REDOUBT_COMMON_SAMBA_TOOLS_H

#include "common/child.h"

/* As child_run, but an exit status other than 0 is -EIO. */
int samba_run(const char *configuration, const char *const *command, const struct child_job *job,
              struct problem *problem);

/* Sends smbd a message, whose `argument` may be NULL. Fails if smbd is not running. */
int samba_tell(const char *configuration, const char *message, const char *argument,
               uint64_t timeout_ms, struct problem *problem);

#endif
