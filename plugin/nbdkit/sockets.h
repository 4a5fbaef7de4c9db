/* SPDX-License-Identifier: BSD-3-Clause */
/* The sockets that nbdkit accepts. It does not tell a plugin which is a connection's. */
#ifndef REDOUBT_NBDKIT_SOCKETS_H
#define REDOUBT_NBDKIT_SOCKETS_H

/* Visits every descriptor of the process. Another thread may close or reuse one at any time. */
void sockets_search(void (*visit)(int fd, void *context), void *context);

/* For a new connection. Best effort: whatever fails only costs speed. */
void sockets_widen(void);

#endif
