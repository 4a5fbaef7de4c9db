/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Who asked for something, as an object: `role`, and from the kernel `uid` and `login_uid`, or for
 * a client of NBD its `address`. Whatever the caller merely says is in the object `claimed`.
 */
#ifndef REDOUBT_LOG_LOG_CALLER_H
#define REDOUBT_LOG_LOG_CALLER_H

#include <jansson.h>

/* Set by the snapshotter, so that the commands that it runs name it too. */
#define CALLER_AGENT_VARIABLE "REDOUBT_AGENT"

/* What this process's environment says about it. */
json_t *caller_own_claims(void);

/* A descriptor with which a server that may not look into /proc can still ask the kernel; or -1. */
int caller_open_login(void);

/* Both leave out the role. `claims` is untrusted and may be NULL, and `login` may be -1. */
json_t *caller_of_process(void);
json_t *caller_of_socket(int socket, const json_t *claims, int login);

/* A client of NBD, ready to store. `user` is what it claims, and may be NULL. */
json_t *caller_at_address(const char *address, const char *user);

/* A copy to store, with names for the ids: an account may be gone when the log is read. */
json_t *caller_with_names(const json_t *caller, const char *role);

/* "alice as root", from such a copy, however malformed. */
void caller_phrase(const json_t *caller, char *text, size_t size);

#endif
