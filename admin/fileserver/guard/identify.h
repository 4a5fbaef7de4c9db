/* SPDX-License-Identifier: BSD-3-Clause */
/* What the kernel says of a process on the file server. */
#ifndef REDOUBT_ADMIN_FILESERVER_GUARD_IDENTIFY_H
#define REDOUBT_ADMIN_FILESERVER_GUARD_IDENTIFY_H

#include "admin/fileserver/guard/actor.h"

#include <stdint.h>
#include <sys/types.h>

/* Its program and user; empty if it has ended. */
struct actor identify_process(pid_t pid);

/* Whether root started it, whoever it acts for just now. */
bool process_is_roots(pid_t pid);

/* Tells apart two processes that had one id. 0 if it has ended. */
uint64_t process_birth(pid_t pid);

/* Whether it is root running `redoubt restore`, which puts damaged decoys back like any file. */
bool process_is_restore(pid_t pid);

#endif
