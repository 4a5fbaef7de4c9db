/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Closes connections that do not get as far as an export: after a time, or sooner when there are
 * too many. A connection that has an export open is never closed, however idle it is.
 */
#ifndef REDOUBT_NBDKIT_HANDSHAKES_H
#define REDOUBT_NBDKIT_HANDSHAKES_H

#include <stdbool.h>

/* Call after the fork. 0, or -1 after reporting. */
int handshakes_watch(void);
void handshakes_unwatch(void);
bool handshakes_any_connection(void); /* with or without an export */

/* The rest concern the connection of the calling thread. */
int handshake_begin(void);    /* 0, or -1 after reporting why it is refused */
void handshake_pause(void);   /* it has an export, or is getting one */
void handshake_resume(void);  /* it got none, and its old deadline holds */
void handshake_restart(void); /* it had one, and has its full time again */

/* The client has got as far as the exports, so its leaving is no failed login. */
void handshake_admit(void);

#endif
